"""A site keeps its pytest driver between trials, and yet no trial may learn anything of the one before."""

import json
from contextlib import nullcontext

import psutil
import pytest

from mine_prs.pipeline.pool import reused, side_by_side
from mine_prs.pipeline.site import fresh_site, kept_site
from mine_prs.pipeline.trial import trial
from tests.builder import CALC, FIX
from tests.conftest import needs_sandbox
from tests.pipeline.toolchains.test_python_environment import flit
from tests.tasks import proven

pytestmark = needs_sandbox

PROBE = """import calc, json, os, socket, subprocess, time


def test_add():
    assert calc.add(1, 2) == 3


def test_probe():
    places = ("/tmp/mark", "~/mark", ".mark", "/mark", "/dev/shm/mark")
    seen = [it for it in places if os.path.lexists(os.path.expanduser(it))]
    seen += [it for it in os.listdir("/proc") if it.isdigit() and "sleep" in open(f"/proc/{it}/comm").read()]
    seen += open("/proc/net/tcp").readlines()[1:]
    driver = open(f"/proc/{os.getppid()}/stat").read().split()[21], os.readlink("/proc/self/ns/pid")
    with open(".seen", "w") as file:
        json.dump([driver, seen], file)
    exec(getattr(calc, "LITTER", ""))
"""
RESTORED = "os.mkfifo('/tmp/mark'); os.mkdir(os.path.expanduser('~/mark')); open('.mark', 'w'); os.chmod('/tmp', 0o500)"
LASTING = {
    "a file at the top": "open('/mark', 'w')",
    "shared memory": "open('/dev/shm/mark', 'w')",
    "a daemon": "subprocess.Popen(['sleep', '876.5'], start_new_session=True)",
    "a used port": "s = socket.create_server(('', 0)); c = socket.create_connection(s.getsockname()); s.accept()",
}


@pytest.fixture(scope="module")
def task(tmp_path_factory, toolchain_cache):
    change = FIX | {"tests/test_add.py": PROBE}
    return proven(tmp_path_factory.mktemp("standby"), toolchain_cache, CALC, change, in_full=False)


def probed(task, site, litter="", files=None):
    """Which driver ran the tests, and what they found."""
    patch = task.patch({"calc.py": f"{FIX['calc.py']}LITTER = {litter!r}\n"} | (files or {}))
    with trial(task.task, patch, task.proof.suites, site) as run:
        assert set(run.run().outcomes.values()) == {"passed"}
    return json.loads((site.tree / ".seen").read_text())


def drivers():
    return [it for it in psutil.Process().children(recursive=True) if it.name() in ("bwrap", "sleep")]


@pytest.fixture(autouse=True)
def nothing_outlives_its_site():
    before = drivers()
    yield
    assert drivers() == before


def test_a_kept_site_reuses_the_driver_with_empty_folders_and_a_graders_site_never_does(task):
    with kept_site(task.host, task.repo) as site:
        driver, _ = probed(task, site, RESTORED)
        assert probed(task, site) == [driver, []]
    with fresh_site(task.host, task.repo) as site:
        assert probed(task, site)[0] != probed(task, site)[0]


@pytest.mark.parametrize("litter", LASTING)
def test_a_sandbox_in_which_a_test_left_something_ends_with_its_trial(task, litter):
    with kept_site(task.host, task.repo) as site:
        probed(task, site, LASTING[litter])
        assert not drivers()
        assert probed(task, site)[1] == []


def test_a_tree_with_another_module_at_its_top_gets_another_driver(task):
    with kept_site(task.host, task.repo) as site:
        assert probed(task, site)[0] != probed(task, site, files={"cmd.py": "class Cmd: pass\n"})[0]


def test_a_project_that_pytest_itself_imports_is_loaded_anew_for_each_side(tmp_path, toolchain_cache):
    base = {"pyproject.toml": flit(name="iniconfig"), "iniconfig.py": "IniConfig = SectionWrapper = VALUE = 1\n"}
    test = "import iniconfig\ndef test_it(): assert iniconfig.VALUE == 2\n"
    change = {"iniconfig.py": "IniConfig = SectionWrapper = VALUE = 2\n", "tests/test_it.py": test}
    assert proven(tmp_path, toolchain_cache, base, change, in_full=False).proof.fail_to_pass == (
        "tests/test_it.py::test_it",
    )


def test_a_worker_keeps_its_driver_from_step_to_step(task):
    def step(_):
        with kept_site(task.host, task.repo) as site:
            return probed(task, site)

    with side_by_side(step, range(3), 1) as results:
        first, *others = (result for _, result in results)
    assert others == [first, first]


def test_what_a_step_holds_is_not_lent_to_another_use_within_it_nor_kept_after_an_error():
    def step(fails):
        with reused("key", lambda: nullcontext(object())) as outer:
            if fails:
                raise OSError
            with reused("key", lambda: nullcontext(object())) as inner:
                assert inner is not outer
            return outer

    with side_by_side(step, [False, False, True, False], 1) as results:
        first, second, _, last = (result for _, result in results)
    assert first is second is not last and type(last) is object
