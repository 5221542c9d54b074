"""Asks Bazel for its graph and runs its tests. An id is a label, after the workspace's folder; a case follows `::`."""

import io
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from ... import folders
from ...errors import StepError
from ...records import Environment, Limits
from ...site import Site
from ..compiled import MESSAGE_CHARS, Tools, content, json_lines, reaching
from ..console import Console
from ..junit import read_junit
from ..protocol import Access, Aim, Change, Report
from .build_files import SETTINGS, is_build_file, package_of
from .workspace import LOCAL_ONLY, activate

_TEST_FLAGS = (
    "--keep_going", "--build_tests_only", "--nocache_test_results", "--flaky_test_attempts=1", "--runs_per_test=1",
    "--test_keep_going", "--test_output=errors", "--noshow_progress", "--experimental_convenience_symlinks=ignore",
    *LOCAL_ONLY,
)  # fmt: skip
# `rdeps` would leave out a test whose dependency does not exist yet, and load repositories that were never fetched.
_QUERY = ("query", "--keep_going", "--noimplicit_deps", "--output=xml", "//...")
_PASSED_OR_FAILED = (0, 3)


@dataclass(frozen=True)
class _Graph:
    inputs: dict[str, set[str]]
    tests: set[str]

    @classmethod
    def parse(cls, xml: bytes, log: str) -> "_Graph":
        graph = cls({}, set())
        try:
            for _, rule in ElementTree.iterparse(io.BytesIO(xml)):
                if rule.tag == "rule":
                    name = rule.attrib["name"]
                    graph.inputs[name] = {it.attrib["name"] for it in rule.iter("rule-input")}
                    graph.inputs.update((it.attrib["name"], {name}) for it in rule.iter("rule-output"))
                    manual = rule.find("list[@name='tags']/string[@value='manual']") is not None
                    if rule.attrib["class"].endswith("_test") and not manual:
                        graph.tests.add(name)
                    rule.clear()
        except ElementTree.ParseError:
            raise StepError("`bazel query` failed.", log) from None
        return graph

    def tests_using(self, paths: Iterable[str]) -> set[str]:
        """Paths start at the workspace. A BUILD file stands for all of its targets."""
        paths = set(paths)
        packages = {f"//{posixpath.dirname(path)}" for path in paths if is_build_file(path)}
        labels = set(self.inputs).union(*self.inputs.values())
        changed = {it for it in labels if it.replace(":", "/", 1).lstrip("/") in paths or _package(it) in packages}
        return reaching(changed, self.inputs) & self.tests


def _package(label: str) -> str:
    return label.partition(":")[0]


def _inner(root: str, paths: Iterable[str]) -> list[str]:
    return [path.removeprefix(f"{root}/") for path in paths if not root or path.startswith(f"{root}/")]


def aims(change: Change) -> Iterator[Aim]:
    """A target that is no label is a file, and stands for the tests that depend on it."""
    if files := tuple(path for path in change.test_files if path in change.merged):
        yield Aim(files, lambda test: test.startswith(f"{change.root}//"))


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    """Whole packages, by name: which tests must pass should not hang on the files that a solver chose to touch."""
    changed = [it.path for it in site.repo.changes(change.base.id, change.merged.id)]
    if any(path.endswith(".bzl") or SETTINGS.search(path) for path in _inner(change.root, changed)):
        return ()
    # Which rule's glob a deleted file was in, the new graph can't say.
    gone = (package_of(change.merged, path) for path in changed if path not in change.merged)
    changed += [posixpath.join(package, "BUILD") for package in gone if package is not None]
    tools = activate(environment, site, Limits())
    done = tools.output(["bazel", "--batch", *_QUERY])
    tests = _Graph.parse(done.out, done.err.decode(errors="replace")).tests_using(_inner(change.root, changed))
    return tuple(sorted({f"{_package(test)}:all" for test in tests})) or None


class BazelRunner:
    def __init__(self, tools: Tools, stack: ExitStack) -> None:
        self._console = Console(tools, stack)
        self._tools, self._root = tools, tools.environment.root
        self.access = tools.access | Access(tools.variables)

    @cached_property
    def _graph(self) -> _Graph:
        with self._exchange() as folder:
            _, log = self._console.ask(f"bazel {shlex.join(_QUERY)} >{shlex.quote(str(folder / 'graph'))}")
            return _Graph.parse(content(folder / "graph"), log)

    def _exchange(self) -> AbstractContextManager[Path]:
        """A folder that has the same path inside the sandbox."""
        return folders.temporary(self._tools.site.scratch / "home")

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        if only is not None:
            own = (test.removeprefix(self._root) for test in only if test.startswith(f"{self._root}//"))
            labels = {test.partition("::")[0] for test in own}
            return self._test(labels) if labels else Report()
        labels = {target for target in targets or ["//..."] if target.startswith("//")}
        if files := [target for target in targets if target not in labels]:
            labels |= self._graph.tests_using(_inner(self._root, files))
        return self._test(labels) if labels else Report(doubt="No test target depends on the changed test files.")

    def _test(self, labels: set[str]) -> Report:
        with self._exchange() as folder:
            (patterns := folder / "targets").write_text("\n".join(sorted(labels)), "utf-8")
            files = [f"--target_pattern_file={patterns}", f"--build_event_json_file={folder / 'events'}"]
            code, log = self._console.ask(shlex.join(["bazel", "test", *_TEST_FLAGS, *files]))
            events = list(json_lines(content(folder / "events").splitlines()))
        log = re.sub(r"(?m)^(WARNING|INFO|OpenJDK)\b.*\n+", "", log)
        report, end = Report(log=log[-4 * MESSAGE_CHARS :]), log[-MESSAGE_CHARS:]
        for event in events:
            if "testResult" in event:
                self._note(report, event["id"]["testResult"]["label"], event["testResult"])
        # A test that was built and has no result was neither passed nor failed.
        built = {it["id"]["targetCompleted"]["label"] for it in events if it.get("completed", {}).get("success")}
        if unreported := {self._root + label.lstrip("@") for label in built} - report.outcomes.keys():
            report.doubt = f"Bazel gave no result for {min(unreported)}.\n{end}"
        elif code in _PASSED_OR_FAILED or (code == 1 and _only_tests_are_broken(events)):
            if code == 1:
                report.unloadable[f"{self._root}//"] = f"Its tests don't build.\n{end}"
            if not any(event.get("lastMessage") for event in events):
                report.doubt = f"Bazel's report is missing or cut short.\n{end}"
        else:
            report.doubt = f"The build failed.\n{end}"
        if report.doubt:
            report.unloadable[f"{self._root}//."] = report.doubt
        return report

    def _note(self, report: Report, label: str, result: dict[str, Any]) -> None:
        test, status = self._root + label.lstrip("@"), result.get("status")
        named = (
            (it["name"], Path(unquote(it.get("uri", "")).removeprefix("file://"))) for it in result["testActionOutput"]
        )
        # Code under test wrote them.
        outputs = {
            name: path for name, path in named if path.resolve().is_relative_to(self._tools.site.build.resolve())
        }
        if status == "PASSED":
            report.add(test, "passed")
        else:
            log = outputs.get("test.log")
            printed = log.read_bytes()[-MESSAGE_CHARS:].decode(errors="replace") if log and log.is_file() else ""
            report.add(test, "failed", f"{status}\n{printed}")
            if status == "TIMEOUT":
                report.exhausted.add(test)
        cases = Report()
        read_junit(
            cases, [outputs["test.xml"]] if "test.xml" in outputs else [], lambda _, owner, name: f"{owner}#{name}"
        )
        if len(cases.outcomes) > 1 or not all(case.startswith("#") for case in cases.outcomes):  # else Bazel made it up
            for case, outcome in cases.outcomes.items():
                report.add(f"{test}::{case.removeprefix('#')}", outcome, cases.messages.get(case, ""))
        report.doubt = next(iter(cases.unloadable.values()), report.doubt)


def _only_tests_are_broken(events: Sequence[dict[str, Any]]) -> bool:
    """Whether all that went wrong is that tests don't compile, or name a target of this workspace that is not there."""
    asked = {it["id"]["targetConfigured"].get("label") for it in events if "targetConfigured" in it["id"]}
    for event in events:
        (kind, about), *_ = event["id"].items()
        label = about.get("label", "")
        if kind == "actionCompleted" and not event.get("action", {}).get("success"):
            if event.get("action", {}).get("type") == "TestRunner":  # Bazel could not start the test
                return False
            if label not in asked and "test" not in label.lower():
                return False
        elif "aborted" in event and (kind in ("pattern", "patternSkipped") or label.startswith("@")):
            return False
    return bool(asked)


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[BazelRunner]:
    with ExitStack() as stack:
        yield BazelRunner(activate(environment, site, limits), stack)
