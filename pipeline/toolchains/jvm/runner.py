"""Runs a build tool's tests, keeping it alive between the runs of one trial, and reads its JUnit reports."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ... import folders
from ..compiled import MESSAGE_CHARS, Tools
from ..console import Console
from ..junit import read_junit
from ..protocol import Access, Report
from .hangs import Hang, Watchdog
from .modules import Modules
from .sources import parts, test_id

Selection = dict[str, set[str]]
"""The classes to run in each module; none means all."""

_REPORT_FOLDERS = ("surefire-reports", "test-results", "test-reports")
_MOST_CLASSES = 200
_ERROR_LINE = re.compile(r"(?m)(?:\[ERROR\]|^\[error\]|^e: |^.*\berror: ).*\S")


class Dialect(Protocol):
    tests_do_not_compile: re.Pattern[str]
    crash: re.Pattern[str]

    def server(self) -> str: ...

    def request(self, tools: Tools, selection: Selection) -> str: ...


class JvmRunner:
    def __init__(self, tool: Dialect, tools: Tools, graph: Modules, stack: ExitStack) -> None:
        self._tool, self._tools, self._graph = tool, tools, graph
        self._watchdog = Watchdog(tools)
        self._console = Console(tools, stack, self._watchdog.around(tool.server()))
        self.access = tools.access | Access(tools.variables)

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        if only is not None:
            narrow: Selection = {}
            for module, owner, _ in filter(None, map(parts, only)):
                if module in self._graph.sources:
                    narrow.setdefault(module, set()).add(owner)
            if not narrow:
                return Report()
            if sum(map(len, narrow.values())) <= _MOST_CLASSES and not (report := self._test(narrow)).doubt:
                return report
        return self._test(self._select(targets))

    def _select(self, targets: Sequence[str]) -> Selection:
        chosen: Selection = {}
        for target in targets or self._graph.sources:
            path, _, owner = target.partition("::")
            for module in self._graph.holding("" if path == "." else path):
                chosen.setdefault(module, set()).add(owner)
        return {
            module: set() if "" in owners or len(owners) > _MOST_CLASSES else owners
            for module, owners in chosen.items()
        }

    def _report_folders(self) -> Iterator[Path]:
        for parent, inner, _ in os.walk(self._tools.root):
            if os.path.basename(parent) in ("target", "build"):
                yield from (Path(parent, name) for name in _REPORT_FOLDERS if name in inner)
            inner[:] = [name for name in inner if name not in ("src", "node_modules", "classes", *_REPORT_FOLDERS)]

    def _read(self, selection: Selection) -> Report:
        report = Report()
        for folder in self._report_folders():
            module = "/".join(folder.relative_to(self._tools.site.tree).parts[:-2])
            if module in selection and not folder.is_symlink():
                part = Report()
                read_junit(part, sorted(folder.rglob("TEST-*.xml")), lambda _, owner, name: f"{owner}#{name}")
                for test, outcome in part.outcomes.items():
                    report.add(test_id(module, *test.split("#", 1)), outcome, part.messages.get(test, ""))
                report.doubt = next(iter(part.unloadable.values()), report.doubt)
        return report

    def _test(self, selection: Selection) -> Report:
        if not selection:  # the tests belong to no module that runs on the JVM
            return Report()
        for folder in list(self._report_folders()):
            folders.remove(folder)
        root = self._tools.environment.root
        project = root or "The project"
        self._watchdog.forget()
        try:
            code, log = self._console.ask(self._tool.request(self._tools, selection), self._watchdog.look)
        except Hang as hang:  # the tests that it held up fail with it, as if they did not compile
            return replace(self._read(selection), unloadable={project: hang.cause}, exhausted={project}, doubt="")
        report = replace(self._read(selection), log=log[-4 * MESSAGE_CHARS :])
        errors = "\n".join(_ERROR_LINE.findall(log))[:MESSAGE_CHARS] or log[-MESSAGE_CHARS:]
        if code is None or self._tool.crash.search(log):
            report.doubt = f"The test process ended before its report was whole.\n{errors}"
        elif code and self._tool.tests_do_not_compile.search(log):
            report.unloadable[project] = f"Its tests don't compile.\n{errors}"
        elif code or not report.outcomes:
            report.doubt = report.doubt or f"The build {'failed' if code else 'wrote no test report'}.\n{errors}"
        if report.doubt:
            report.unloadable[f"{root}/.".lstrip("/")] = report.doubt
        return report
