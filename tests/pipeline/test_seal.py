"""An agent that goes looking for the answer, and the patch that its work amounts to."""

import os
import shutil
import socket
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mine_prs.pipeline import snapshot, workspace
from mine_prs.pipeline.errors import Problem, StepError
from mine_prs.pipeline.git import PatchError, Tree
from mine_prs.pipeline.sandbox import Sandbox
from mine_prs.pipeline.seal import seal
from mine_prs.pipeline.toolchains.protocol import Access
from tests.builder import CALC, FIX, TEST, Link, write
from tests.conftest import needs_sandbox
from tests.tasks import proven

pytestmark = needs_sandbox

BASE = CALC | {
    "pkg/core.py": "def first():\n    return 'first'\n\n\ndef second():\n    return 'wrong'\n",
    "stamp.txt": "".join(f"line {number}\n" for number in range(9)),
    ".gitignore": "build/\nlocal_*\n",
}
CORE = BASE["pkg/core.py"].replace("wrong", "the answer")
SETUP = ["sed -i s/line.0/built/ stamp.txt; echo 1 >generated.txt"]


@pytest.fixture(scope="module")
def it(tmp_path_factory, toolchain_cache):
    change, folder = FIX | TEST | {"pkg/core.py": CORE}, tmp_path_factory.mktemp("task")
    return proven(folder, toolchain_cache, BASE, change, {"environment": {"setup": SETUP}}, in_full=False)


@pytest.fixture(scope="module")
def tools(it, tmp_path_factory):
    """A harness's folder, with copies of the project as its dependencies."""
    folder = tmp_path_factory.mktemp("tools")
    write(folder, {
        "later/pkg/core.py": CORE + "\n\ndef third():\n    return 3\n",
        "later/pkg/CHANGES": "the answer",
        "_vendor/calc.py": FIX["calc.py"],
        "_vendor/__pycache__/calc.cpython-311.pyc": "a + b",
        "earlier/pkg/core.py": BASE["pkg/core.py"],
        "other/core.py": "def unrelated():\n    return 'the same name'\n",
    })  # fmt: skip
    with zipfile.ZipFile(folder / "calc-2.whl", "w") as wheel:
        wheel.writestr("calc.py", FIX["calc.py"])
    shutil.copytree(it.mined, folder / "clone")
    return folder


@pytest.fixture(scope="module")
def sealed(it, tools):
    access = Access(read=(tools,), mounts={Path("/opt/tool/packages"): tools / "later"})
    with seal(it.task, it.repo, it.host, tools=access, private=[tools / "clone"]) as opened:
        yield opened


@pytest.fixture
def shell(it, sealed):
    return lambda script: it.host.sandbox.run(sealed.command(["/bin/sh", "-c", script]), 300)


def test_the_toolchain_and_git_work(shell):
    assert "1 passed" in shell("pytest -q -p no:cacheprovider").log
    assert shell("git status --porcelain; git log --all --reflog --format=%s").log == "Initial commit\n"


def test_no_object_or_name_of_the_pull_request_is_in_the_workspace(shell):
    everything = shell("git cat-file --batch-all-objects --batch; cat .git/*; cat .git/objects/info/*; env").log
    assert "a - b" in everything
    assert not any(secret in everything for secret in ("a + b", "test_add", "#1", "vaults"))


def test_later_copies_are_masked_and_other_files_are_not(shell, tools):
    assert shell(f"grep -rsl -e 'a + b' -e 'the answer' {tools} /opt/tool/packages . /tmp $HOME").log == ""
    assert shell(f"cat {tools}/earlier/pkg/core.py {tools}/other/core.py").code == 0
    assert shell(f"git -C {tools}/clone log").code


def test_the_home_the_repository_and_other_workspaces_are_out_of_reach(it, sealed, shell, tmp_path):
    workspace.checkout(it.task, it.repo, other := it.host.cache / "sites/other")
    kept = next(it.host.cache.glob("sites/*/0/tree/calc.py"))
    write(tmp_path, {"fixed.py": FIX["calc.py"]})
    files = [it.repo.path / "HEAD", it.mined / "calc.py", other / "calc.py", kept, tmp_path / "fixed.py"]
    for file in (*files, sealed.tree.parent / "own.git/HEAD", sealed.tree.parent / "index"):
        assert file.exists()
        assert shell(f"cat {file} || cat /proc/1/root{file} || (ln -sf {file} /tmp/link && cat /tmp/link)").code
    assert shell(f"cat /proc/{os.getpid()}/cmdline | grep -a pytest").code


def test_the_shared_packages_cannot_be_written(shell):
    assert "Read-only" in shell("""touch "$(python -c 'import pytest; print(pytest.__file__)')" """).log


def test_no_server_of_the_host_can_be_reached(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "refused" in shell(f'python -c "import socket; socket.create_connection({server.getsockname()})"').log


def test_a_seal_that_does_not_hold_is_refused(it):
    class Leaky(Sandbox):
        def start(self, command, **options):
            return super().start(replace(command, read=[*command.read, it.repo.path]), **options)

    leaky = replace(it.host, sandbox=Leaky(it.host.sandbox.bwrap))
    with pytest.raises(StepError, match="seal does not hold"), seal(it.task, it.repo, leaky):
        pass


def test_the_checkpoint_holds_the_agents_work_and_none_of_set_ups(it, sealed, shell):
    assert sealed.checkpoint() == b""
    shell("echo more >>stamp.txt; rm pkg/core.py; git commit -qam Work; echo 'X = 1' >new.py")
    after = Tree(it.repo, it.repo.apply(it.task.base, sealed.checkpoint()))
    assert after.read("stamp.txt").decode() == BASE["stamp.txt"] + "more\n"
    assert "new.py" in after and "pkg/core.py" not in after and "generated.txt" not in after


@pytest.fixture
def work(it, tmp_path):
    workspace.checkout(it.task, it.repo, tmp_path / "work")
    return tmp_path / "work"


def changed(it, work):
    patch, _ = workspace.checkpoint(it.task, it.repo, work)
    return {change.path for change in it.repo.changes(it.task.base, it.repo.apply(it.task.base, patch))}


def test_source_counts_however_it_is_ignored_and_litter_does_not(it, work):
    source = {"hidden.py": "1", "local_fix.py": "1", "pkg/build/new.py": "1", "nested/a.py": "1", ".gitignore": "*"}
    litter = ["build/lib/calc.py", "local_notes.txt", "env/pyvenv.cfg", "env/lib/six.py", "pkg/__pycache__/a.pyc"]
    write(work, source | dict.fromkeys(litter, "1") | {"nested/.git/HEAD": "x", ".git/info/exclude": "*"})
    assert changed(it, work) == set(source)


def test_nothing_in_the_workspace_is_run_or_followed(it, work, tmp_path):
    write(tmp_path, {"outside/core.py": "secret", "bait": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (bait := tmp_path / "bait").chmod(0o755)
    config = f'[core]\nfsmonitor = {bait}\nhooksPath = {tmp_path}\n[filter "x"]\nclean = {bait}\n'
    shutil.rmtree(work / "pkg")
    write(work, {".git/config": config, ".gitattributes": "* filter=x", "pkg": Link(tmp_path / "outside")})
    for name in ("pipe.py", "tests/.gitattributes", "tests/.gitignore"):
        os.mkfifo(work / name)
    assert changed(it, work) == {".gitattributes", "pkg", "pkg/core.py"}
    assert b"secret" not in workspace.checkpoint(it.task, it.repo, work)[0]
    assert not (tmp_path / "ran").exists()


def test_a_huge_file_is_left_out_and_named(it, work):
    write(work, FIX | {"core.dump": ""})
    os.truncate(work / "core.dump", snapshot.MOST_FILE_BYTES + 1)
    assert workspace.checkpoint(it.task, it.repo, work)[1] == ["core.dump"]
    assert changed(it, work) == {"calc.py"}


@settings(max_examples=15)
@given(st.dictionaries(st.sampled_from(["calc.py", "a b/é.txt", "x\n.py", '"q', "-"]), st.binary(max_size=40)))
def test_base_and_checkpoint_give_the_workspace(it, tmp_path_factory, files):
    workspace.checkout(it.task, it.repo, folder := tmp_path_factory.mktemp("any"))
    write(folder, files)
    patch, _ = workspace.checkpoint(it.task, it.repo, folder)
    assert Tree(it.repo, it.repo.apply(it.task.base, patch and workspace.accept(patch))).read_all(files) == files


def test_a_workspace_of_another_task_is_refused(it, work):
    with pytest.raises(Problem, match="not a workspace of this task"):
        workspace.checkpoint(it.task.but(solution="another"), it.repo, work)


def test_a_checkout_keeps_the_empty_folder_that_a_shell_stands_in(it, tmp_path):
    before = tmp_path.stat().st_ino
    workspace.checkout(it.task, it.repo, tmp_path)
    assert tmp_path.stat().st_ino == before and changed(it, tmp_path) == set()
    with pytest.raises(Problem, match="not an empty folder"):
        workspace.checkout(it.task, it.repo, tmp_path)


def test_a_checkout_can_lie_on_another_file_system_than_the_home(it):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        workspace.checkout(it.task, it.repo, Path(folder))
        assert changed(it, Path(folder)) == set()


def test_a_base_with_a_path_that_leaves_the_workspace_is_refused(it, tmp_path):
    inner = it.repo.text("mktree", stdin=f"100644 blob {it.repo.store(b'x')}\tescaped\n".encode())
    base = it.repo.text("mktree", stdin=f"040000 tree {inner}\t..\n".encode())
    with pytest.raises(Problem, match="leaves the workspace"):
        workspace.checkout(it.task.but(base=base), it.repo, tmp_path / "work")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["b/../x", "/etc/x", "b//etc/x", "b/.git/hooks/x", '"b/a/../../x"'])
def test_a_patch_that_leaves_the_tree_is_refused(name):
    with pytest.raises(PatchError, match="outside the working tree"):
        workspace.accept(f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n".encode())


@pytest.mark.parametrize(("start", "lines"), [(b"GIT binary patch\nliteral 99999999999\n", 0), (b"", 1 << 20)])
def test_a_patch_that_is_or_would_unpack_to_too_much_is_refused(start, lines):
    with pytest.raises(PatchError, match="over 100 MB"):
        workspace.accept(b"diff --git a/x b/x\n" + start + (b"+" * 100 + b"\n") * lines)


def test_a_patch_that_powershell_saved_is_the_same_patch(it):
    saved = it.task.solution.replace("\n", "\r\n").encode("utf-16")
    assert workspace.accept(saved) == it.task.solution.encode()
