"""A stack that only a command describes, and the services and folders that any toolchain can have."""

from pathlib import Path

import pytest

from mine_prs.pipeline.errors import StepError
from tests.conftest import needs, needs_sandbox
from tests.tasks import proven

pytestmark = needs_sandbox

RUN = """\
{ echo '<testsuite>'
for file in tests/*.sh; do
  echo "<testcase classname='$(basename "$file" .sh)' name='works'>"
  sh -e "$file" >&2 || echo '<failure/>'
  echo '</testcase>'
done
echo '</testsuite>'; } >"$MINE_PRS_REPORTS/all.xml"
"""
BASE = {"run.sh": RUN, "src/sum.sh": "echo 1\n", "tests/old.sh": "true\n", "needs.txt": "3\n"}
CHANGE = {"src/sum.sh": "echo 3\n", "tests/sum.sh": 'test "$(sh src/sum.sh)" = 3\n'}


def mined(folder, cache, change=CHANGE, **settings):
    return proven(folder, cache, BASE, change, {"environment": {"test": "sh run.sh", **settings}}, in_full=False)


def test_a_command_is_graded_by_its_report_which_a_patched_script_cannot_forge(tmp_path, toolchain_cache):
    change = CHANGE | {"tests/sum.sh": 'test "$(sh src/sum.sh)" = "$(cat "$MINE_PRS_PACKAGES/needs.txt")"\n'}
    install = ['test ! -e src && cp needs.txt "$MINE_PRS_PACKAGES"']
    task = mined(tmp_path, toolchain_cache, change, install=install, install_files=["needs.txt"])
    assert (task.proof.fail_to_pass, task.proof.pass_to_pass) == (("sum::works",), ("old::works",))
    assert task.grade({"src/sum.sh": "echo 3\n"}).verdict == "pass"
    assert task.grade({"run.sh": RUN.replace("<failure/>", "")}).verdict == "fail"


@pytest.mark.parametrize("command", ["true", 'echo "<testsuite><testc" >"$MINE_PRS_REPORTS/all.xml"'])
def test_a_report_that_is_missing_or_cut_short_is_an_error(tmp_path, toolchain_cache, command):
    with pytest.raises(StepError, match="report"):
        mined(tmp_path, toolchain_cache, test=command)


def test_a_service_that_does_not_start_is_an_error_with_its_log(tmp_path, toolchain_cache):
    with pytest.raises(StepError, match=r"(?s)did not start.*no licence"):
        mined(tmp_path, toolchain_cache, services=[{"start": "echo no licence; exit 1", "ready": "false"}])


def test_a_mount_that_would_show_the_home_is_refused(tmp_path, toolchain_cache):
    with pytest.raises(StepError, match="would show solutions"):
        mined(tmp_path, toolchain_cache, mounts=[str(tmp_path)])


@pytest.mark.slow
@needs("psql")
def test_tests_get_a_real_postgresql_and_a_read_only_folder(tmp_path, toolchain_cache):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    (data := tmp_path / "data").mkdir()
    (data / "seed.sql").write_text("create table n as select 3 as v")
    service = {
        "start": f'{programs}/initdb -D "$SERVICE_DIR" -U app -A trust --no-sync\n'
        f'exec {programs}/postgres -D "$SERVICE_DIR" -k "$SERVICE_DIR" -F',
        "ready": f"{programs}/pg_isready",
        "init": f"{programs}/createdb app && {programs}/psql -f {data}/seed.sql",
    }
    check = f"""! touch {data}/x || exit 1\ntest "$(sh src/sum.sh)" = "$({programs}/psql -Atc 'select v from n')"\n"""
    settings = {"services": [service], "mounts": [str(data)], "variables": {"PGHOST": "127.0.0.1", "PGUSER": "app"}}
    task = mined(tmp_path, toolchain_cache, CHANGE | {"tests/sum.sh": check}, **settings)
    assert task.proof.fail_to_pass == ("sum::works",)
