"""Runs pytest inside the sandbox, on the project's own Python (3.8 or later), with nothing else of ours.

It imports pytest once and forks for each request, so a repeat pays no start-up, yet loads the project
and its tests afresh. Requests arrive on standard input and events leave on standard output, as JSON lines.
"""

from __future__ import annotations

import ast
import contextlib
import gc
import importlib
import importlib.machinery
import json
import os
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from typing import Any

_MESSAGE_CHARS = 2000
_NEEDED_BY_PDB = ("cmd", "code")
_KERNEL_TABLES = [f"/proc/{it}" for it in ("net/tcp", "net/tcp6", "sysvipc/shm", "sysvipc/sem", "sysvipc/msg")]


def _message(report: Any, root: str) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return f"{crash.message[:_MESSAGE_CHARS]}\n{os.path.relpath(crash.path, root)}:{crash.lineno}"
    return str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr)[-_MESSAGE_CHARS:]


def _recorder(request: dict[str, Any], emit: Callable[..., None]) -> object:
    import pytest

    root = os.getcwd()
    only = None if request["only"] is None else set(request["only"])
    prefixes = tuple(request["prefixes"])
    done = set(request["done"])
    nodes = set(prefixes) if only is None else {test.partition("[")[0] for test in only}
    watched = {os.path.realpath(path): path for path in request["watch"]}
    basenames = {os.path.basename(path) for path in watched}
    module = [""]

    def note_read(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], (str, bytes, os.PathLike)):
            path = os.fsdecode(args[0])
            if os.path.basename(path) in basenames and os.path.realpath(path) in watched:
                emit("read", watched[os.path.realpath(path)], module[0])

    if watched:
        sys.addaudithook(note_read)

    def wanted(test: str) -> bool:
        if test in done or (only is not None and test not in only):
            return False
        return not prefixes or any(
            test == prefix or test.startswith((prefix + "::", prefix + "[")) for prefix in prefixes
        )

    class Recorder:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Iterator[None]:
            if hasattr(early_config.known_args_namespace, "no_cov"):  # pytest-cov may be installed, yet turned off
                early_config.known_args_namespace.no_cov = True
                args.append("--no-cov")
            yield

        @pytest.hookimpl(hookwrapper=True)
        def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
            if hasattr(config.option, "numprocesses"):  # xdist's workers would run out of our sight
                config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
            if hasattr(config.option, "randomly_seed"):  # it stays loaded, since the settings may name its options
                config.option.randomly_reorganize = False
                if not isinstance(config.option.randomly_seed, int):
                    config.option.randomly_reset_seed = False
            yield

        @pytest.hookimpl(tryfirst=True)
        def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[object] | None:
            if not nodes or not name.startswith("test") or isinstance(obj, type):
                return None
            parts = [*collector.nodeid.split("::"), name]
            return None if any("::".join(parts[: at + 1]) in nodes for at in range(len(parts))) else []

        def pytest_collectstart(self, collector: Any) -> None:
            if isinstance(collector, pytest.File):
                module[0] = collector.nodeid
                emit("collecting", collector.nodeid)

        def pytest_collectreport(self, report: Any) -> None:
            if report.failed:
                emit("unloadable", report.nodeid, str(report.longrepr)[-_MESSAGE_CHARS:])

        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items[:] = [item for item in items if wanted(item.nodeid)]
            emit("collected", len(items))

        def pytest_collection_finish(self) -> None:
            # All that was loaded stays to the end, so the collector need never look at it.
            gc.freeze()
            gc.enable()

        def pytest_runtest_logstart(self, nodeid: str) -> None:
            module[0] = nodeid.partition("::")[0]
            emit("started", nodeid)
            self.outcome, self.message = "skipped", "did not run"

        def pytest_runtest_logreport(self, report: Any) -> None:
            # A failed subtest has a report of its own, while its parent's may say "passed".
            if self.outcome == "failed" or (hasattr(report, "context") and not report.failed):
                return
            if report.failed:
                self.outcome, self.message = "failed", _message(report, root)
            elif hasattr(report, "wasxfail"):
                self.outcome, self.message = "skipped", "marked as expected to fail"
            elif report.skipped:
                self.outcome, self.message = "skipped", _message(report, root)
            elif report.passed and report.when == "call":
                self.outcome, self.message = "passed", ""

        def pytest_runtest_logfinish(self, nodeid: str) -> None:
            emit("finished", nodeid, self.outcome, self.message)

    return Recorder()


def _explain_only(targets: list[str]) -> None:
    """In a file of which only some tests run, leave the other tests' assertions plain: rewriting them is slow.

    A plain assertion gives the same outcome with a shorter message, so bytecode made this way gets a name of its own.
    """
    rewrite: Any = importlib.import_module("_pytest.assertion.rewrite")
    names = {name for target in targets for name in target.split("::")[1:]}
    files = {os.path.abspath(target.partition("::")[0]) for target in targets if "::" in target}
    rewrite_all, load, tail = rewrite.rewrite_asserts, rewrite.AssertionRewritingHook.exec_module, rewrite.PYC_TAIL

    def others(node: Any) -> Iterator[Any]:
        for it in node.body:
            if isinstance(it, ast.ClassDef) and it.name not in names:
                yield from others(it)
            elif isinstance(it, (ast.FunctionDef, ast.AsyncFunctionDef)) and it.name.startswith("test"):
                yield from [it] * (it.name not in names)

    def rewrite_some(module: ast.Module, source: bytes, path: str | None = None, *rest: Any) -> None:
        bodies = [(test, test.body) for test in others(module)] if path in files else []
        for test, _ in bodies:
            test.body = []
        rewrite_all(module, source, path, *rest)
        for test, body in bodies:
            test.body = body

    def load_apart(hook: Any, module: Any) -> None:
        own = f".{zlib.crc32(' '.join(sorted(names)).encode()):x}" if module.__spec__.origin in files else ""
        rewrite.PYC_TAIL = own + tail
        load(hook, module)

    if files:
        rewrite.rewrite_asserts, rewrite.AssertionRewritingHook.exec_module = rewrite_some, load_apart


def _run(request: dict[str, Any], emit: Callable[..., None]) -> None:
    import pytest

    with contextlib.suppress(AttributeError, ImportError):  # these are pytest's private names
        _explain_only(request["targets"])
    sys.path.insert(0, os.getcwd())  # as `python -m pytest` does
    options = ["-q", "--tb=no", "--maxfail=0", "--continue-on-collection-errors", "--rootdir", os.getcwd()]
    options += ["-o", "cache_dir=" + os.path.join(os.environ["TMPDIR"], "pytest-cache")]
    options += [f"--ignore={path}" for path in request["ignore"]]
    sys.argv[:] = [os.path.join(os.path.dirname(pytest.__file__), "__main__.py"), *options, *request["files"]]
    pytest.main(sys.argv[1:], plugins=[_recorder(request, emit)])


def _preload() -> None:
    """What fails here fails again in each run, and is reported from there."""
    path = list(sys.path)
    # The project's folders go last for now, so that no file planted there stands in for pytest.
    sys.path.sort(key=lambda entry: not entry.endswith("site-packages") and not entry.startswith(sys.base_prefix))
    with contextlib.suppress(BaseException):
        for name in importlib.import_module("_pytest.config").default_plugins:
            importlib.import_module("_pytest." + name)
        for name in ("pytest", "unittest", "importlib.metadata"):
            importlib.import_module(name)
        # Every run of pytest imports these, unless the project has a module that stands in for one that pdb needs.
        own = [entry for entry in (".", *path) if not entry.startswith(sys.base_prefix)]
        if not any(importlib.machinery.PathFinder.find_spec(name, own) for name in _NEEDED_BY_PDB):
            for name in ("pdb", "faulthandler", "_pytest._argcomplete", "tomllib"):
                importlib.import_module(name)
    sys.path[:] = path
    gc.freeze()


def _surroundings() -> list[object] | None:
    """What a run can leave in the sandbox outside the folders that a trial restores, and what imports can find."""
    try:
        found: list[object] = [sorted(filter(str.isdigit, os.listdir("/proc")))]
        found += [os.statvfs(place).f_ffree for place in ("/", "/dev", "/dev/shm")]
        for name in filter(os.path.exists, _KERNEL_TABLES):
            with open(name) as table:
                found.append(table.read())
        for folder in filter(os.path.isdir, [".", *sys.path]):
            found.append({it for it in os.listdir(folder) if not it.startswith((".", "__pycache__"))})
    except OSError:
        return None
    return found


def _has_loaded_from(tree: str) -> bool:
    """As when the project is pytest itself, or a package that pytest imports."""
    inside = (tree + os.sep, os.path.realpath(tree) + os.sep)
    return any(str(getattr(it, "__dict__", {}).get("__file__")).startswith(inside) for it in list(sys.modules.values()))


def main(tree: str) -> None:
    requests, events = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    gc.disable()  # until the tests are collected
    _preload()
    at_first = None if _has_loaded_from(tree) else _surroundings()
    # Tests patch these, and a test's own fork must not report.
    dumps, getpid = json.dumps, os.getpid
    speaker = getpid()

    def emit(*event: object) -> None:
        if getpid() == speaker:
            events.write("\n" + dumps(event) + "\n")
            events.flush()

    for line in requests:
        if line == "as new?\n":
            importlib.invalidate_caches()
            emit("as new", at_first is not None and _surroundings() == at_first)
            continue
        child = os.fork()
        if child == 0:
            speaker = getpid()
            try:
                _run(json.loads(line), emit)
            except BaseException:
                traceback.print_exc()
            finally:
                with contextlib.suppress(BaseException):
                    sys.stdout.flush()
                    sys.stderr.flush()
                os._exit(0)
        emit("ended", os.waitpid(child, 0)[1])
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
