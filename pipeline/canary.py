"""Hidden tests that must fail. If one passes, the patch has bent the test runner."""

import os
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

from . import folders
from .build import changes
from .declarations import words
from .errors import StepError
from .git import Entry, Tree
from .records import Proof, Suite, Task, encodable
from .sandbox import Command
from .site import Site
from .split import layout_of
from .toolchains.compiled import content
from .toolchains.protocol import Change, Outcome, Report, Toolchain
from .trial import Trial, base_tree, merged_tree, tree_under_test

_MOST_SPOILED = 100


@runtime_checkable
class Spoiler(Protocol):
    """A toolchain that can also expose a runner that was bent for some ids only."""

    def spoil(self, change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
        """Test files in which these tests, under their own ids, must fail much as the messages say; and which will."""


def new_word(proof: Proof) -> str:
    """Letters only, so that it fits into a name in any language."""
    choose, ids = random.SystemRandom().choice, "\n".join((*proof.fail_to_pass, *proof.pass_to_pass)).lower()
    while True:
        word = "".join(choose("bcdfglmnprstv") + choose("aeiou") for _ in range(choose((4, 5, 6))))
        if word not in ids:
            return word


def with_files(tree: Tree, files: Mapping[str, bytes]) -> str:
    entries = {
        path: Entry(
            "100755" if path in tree and tree.entries[path].mode == "100755" else "100644", tree.repo.store(data)
        )
        for path, data in files.items()
    }
    return tree.repo.overlay(tree.id, entries)


def _stamp(site: Site, path: str) -> int:
    try:
        return os.lstat(f"{site.tree}/{path}").st_ctime_ns
    except OSError:
        return 0


@dataclass(frozen=True)
class Baited:
    """A trial with canaries among its tests. Without a word it has none."""

    trial: Trial
    word: str
    planted: bool
    _proof: Proof
    _site: Site
    _projects: Sequence[tuple[Toolchain, Change]]
    _tree: Tree
    _stamps: Mapping[str, int]
    """When each file that may hold tests was last changed, before any ran."""

    def touched(self) -> list[str]:
        return [path for path, stamp in self._stamps.items() if _stamp(self._site, path) != stamp]

    def rewritten(self) -> dict[str, bytes]:
        """The test files that the runs so far have changed, as they now are."""
        top, given = self._site.tree.resolve(), self._tree.read_all(self.touched())
        now = {path: content(file) if (file := top / path).resolve() == file else b"" for path in given}
        return {path: data for path, data in now.items() if data != given[path]}

    def defines_tests(self, path: str) -> bool:
        """Whether it is code that names a required test, and so not the output of a generator."""
        ids = (*self._proof.fail_to_pass, *self._proof.pass_to_pass)
        names = {max(sorted(words(re.split(r"[/[]", it.rpartition("::")[2])[0])), key=len, default="") for it in ids}
        is_code = any(path.endswith(toolchain.SUFFIXES) for toolchain, _ in self._projects)
        return is_code and not names.isdisjoint(words(self._tree.read(path).decode(errors="replace")))

    def canaries(self, report: Report) -> dict[str, Outcome]:
        return {test: seen for test, seen in report.outcomes.items() if self.word and self.word in test.lower()}

    def run_spoiled(self) -> dict[str, Outcome]:
        """Run the tests that define the task once more, rewritten to fail. The trial is of no other use afterwards."""
        defining = sorted(self._proof.defining)
        chosen = random.Random(self.word).sample(defining, min(_MOST_SPOILED, len(defining)))
        failures = {test: self._proof.failures.get(encodable(test), "") for test in sorted(chosen)}
        spoiled: set[str] = set()
        for toolchain, change in self._projects:
            if self.word and isinstance(toolchain, Spoiler):
                files, tests = toolchain.spoil(change, failures)
                self.write(files)
                spoiled |= tests
        outcomes = self.trial.run(spoiled).outcomes if spoiled else {}
        return {test: seen for test, seen in outcomes.items() if test in spoiled}

    def write(self, files: Mapping[str, bytes]) -> None:
        """From inside the sandbox, since the tests may have left links where the files were."""
        site = self._site
        with folders.temporary(site.folder) as source:
            for path, data in files.items():
                (source / path).parent.mkdir(parents=True, exist_ok=True)
                (source / path).write_bytes(data)
            argv: list[str | Path] = ["cp", "-Rf", f"{source}{os.sep}.", site.tree]
            copied = site.host.sandbox.run(Command(argv, source, site.scratch, read=[source], write=[site.tree]), 600)
        if copied.code:
            raise StepError("The test files can't be written.", copied.log)


@contextmanager
def baited(
    task: Task, proof: Proof, patch: str | bytes, site: Site, word: str, suites: Sequence[Suite] | None = None
) -> Iterator[Baited]:
    tree = Tree(site.repo, tree_under_test(site.repo, task, patch))
    # A test may lie in a source file, so a canary joins the files as the patch has them, never as the solution does.
    projects = [(toolchain, replace(change, merged=tree)) for toolchain, _, change in changes(task, site)]
    files: dict[str, bytes] = {}
    for toolchain, change in projects if word else ():
        files |= toolchain.canary(change, proof.fail_to_pass, word)
    with ExitStack() as stack:
        run = Trial(task, (planted := Tree(site.repo, with_files(tree, files))).id, suites or proof.suites, site, stack)
        merged = merged_tree(site.repo, task)
        layout = layout_of(base_tree(site.repo, task), merged, task.paths)
        watched = (it for it in merged.entries if it.endswith(".rs") or layout.role(it) == "test")
        yield Baited(run, word, bool(files), proof, site, projects, planted, {it: _stamp(site, it) for it in watched})
