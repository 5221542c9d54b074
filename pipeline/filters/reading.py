"""Gathers what the filters judge by, for a batch of pull requests and with three git processes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ..attributes import Attribute, attribute_files
from ..git import ABSENT, SUBMODULE, FileChange, Tree
from ..layout import Layout, is_generated
from ..records import Drop, Flag, PullRequest, Traits
from ..settings import Settings
from ..sources.supply import Supply
from ..traits import Modules, complexity_of, heaviest, kind_of, language_of
from . import assertions, edits, generated
from .edits import Hunk

_traits = lru_cache(4096)(Traits)
_MOST_FILES = 1000
"""Of more source files than this, or than `filter.max_source_files`, no line is read."""
_MOST_BYSTANDERS = 100
"""A pull request with more other files gets a diff of its own, without them."""


@dataclass(slots=True)
class Screened:
    """A pull request and what the filters have learnt of it."""

    pull: PullRequest
    changes: list[FileChange] = field(default_factory=list)
    source: dict[str, FileChange] = field(default_factory=dict)
    tests: dict[str, FileChange] = field(default_factory=dict)
    generated: dict[str, str] = field(default_factory=dict)
    """Files that would count as source, and why they don't."""
    source_hunks: dict[str, list[Hunk]] = field(default_factory=dict)
    test_hunks: dict[str, list[Hunk]] = field(default_factory=dict)
    """Of the test files that remain, and whose content changed."""
    modules: set[str] = field(default_factory=set)
    lines: int = 0
    traits: Traits | None = None
    fingerprint: str | None = None
    """Equal for two pull requests that add and remove the same lines of source."""
    flags: tuple[Flag, ...] = ()
    drop: Drop | None = None

    def set_aside(self, path: str, why: str) -> None:
        del self.source[path]
        self.generated[path] = why


class Reading:
    """Boundaries and attributes are taken from the tip, so that all of a window is measured alike."""

    def __init__(self, supply: Supply, tip: str, settings: Settings) -> None:
        supply.trees([tip])
        self._supply, self._repo, self._settings = supply, supply.reader, settings.filter
        tree = Tree(self._repo, tip)
        supply.blobs(tree.entries[path].blob for path in attribute_files(tree))
        files, paths = tree.read_all(attribute_files(tree)), list(tree.entries)
        self._marks = [
            (name, it) for name in ("linguist-generated", "linguist-vendored") if (it := Attribute(files, name))
        ]
        self._layout, self._modules = Layout(settings.paths, lambda: paths), Modules(paths)
        self._roles: dict[str, str] = {}

    def _role(self, path: str) -> str:
        """A role, or why the file is generated."""
        role: str = self._layout.role(path)
        if role != "test" and not self._layout.ruled(path):
            if role == "source":
                role = next((f"marked {name}" for name, it in self._marks if it.holds(path)), role)
            elif is_generated(path) and language_of(path) != "other":
                role = "by its path"
        self._roles[path] = role
        return role

    def paths(self, pulls: Sequence[PullRequest]) -> list[Screened]:
        self._supply.trees(commit for pull in pulls for commit in (pull.base, pull.merge))
        found = []
        for pull, changes in zip(pulls, self._repo.changes_of((it.base, it.merge) for it in pulls), strict=True):
            found.append(it := Screened(pull, changes))
            for change in changes:
                if SUBMODULE in (change.old.mode, change.new.mode):
                    continue
                role = self._roles.get(change.path) or self._role(change.path)
                if role in ("source", "test"):
                    (it.source if role == "source" else it.tests)[change.path] = change
                elif role != "other":
                    it.generated[change.path] = role
        return found

    def lines(self, batch: Sequence[Screened]) -> None:
        most = max(_MOST_FILES, self._settings.max_source_files)
        read = [it for it in batch if 0 < len(it.source) <= most]
        together = {it.pull.merge: it.pull.base for it in read if not _has_bystanders(it)}
        self._supply.blobs(side.blob for it in read for change in _diffed(it) for side in (change.old, change.new))
        inline = self._open(read)
        patches = edits.patches(self._repo, together)
        for it in read:
            if it.pull.merge in together:
                patch = next(patches)
            else:
                patch = edits.patch_of(self._repo, it.pull.base, it.pull.merge, [*it.source, *it.tests])
            _take(it, edits.Edits(patch), inline.get(it.pull.merge, {}))
        for it in batch:
            self._describe(it)

    def _open(self, read: Sequence[Screened]) -> dict[str, dict[str, list[range]]]:
        """Sets aside the files whose header says that they are generated, and finds the lines of inline tests."""
        files = [(it, change) for it in read for change in it.source.values()]
        wanted = [((one.old if one.deleted else one.new).blob, one.path.endswith(".rs")) for _, one in files]
        inline: dict[str, dict[str, list[range]]] = {}
        for (it, change), opening in zip(files, edits.openings(self._repo, wanted), strict=True):
            if generated.has_header(opening) and not self._layout.ruled(change.path):
                it.set_aside(change.path, "by its header")
            elif change.path.endswith(".rs") and not change.deleted:
                inline.setdefault(it.pull.merge, {})[change.path] = assertions.inline_tests(opening)
        return inline

    def _describe(self, it: Screened) -> None:
        lines = {path: generated.size(hunks) for path, hunks in it.source_hunks.items()} or dict.fromkeys(it.source, 1)
        it.lines = sum(lines.values()) if it.source_hunks else 0
        weights = lines or {change.path: 1 for change in it.changes}
        it.modules = {self._modules.module(path) for path in it.source}
        it.traits = _traits(
            language=heaviest((language_of(path), weight) for path, weight in weights.items()),
            area=heaviest((self._modules.area(path), weight) for path, weight in weights.items()),
            kind=kind_of(it.pull, lines, any(change.old.mode == ABSENT for change in it.source.values())),
            complexity=complexity_of(it.lines, len(it.source)),
        )


def _has_bystanders(it: Screened) -> bool:
    return len(it.changes) - len(it.source) - len(it.tests) > _MOST_BYSTANDERS


def _diffed(it: Screened) -> Iterable[FileChange]:
    if _has_bystanders(it):
        return (*it.source.values(), *it.tests.values())
    return (change for change in it.changes if SUBMODULE not in (change.old.mode, change.new.mode))


def _take(it: Screened, diff: edits.Edits, inline: dict[str, list[range]]) -> None:
    for path, change in it.tests.items():
        if not change.deleted and (hunks := diff.of(change)) is not None:
            it.test_hunks[path] = hunks
    for path, change in list(it.source.items()):
        hunks = diff.of(change) or []
        if spans := inline.get(path):
            hunks, tests = assertions.part(hunks, spans)
            if tests:
                it.tests[path], it.test_hunks[path] = change, tests
                if not hunks:
                    del it.source[path]
                    continue
        it.source_hunks[path] = hunks
    if left := generated.without_reformatting(it.source_hunks):
        for path, hunks in left.items():
            if it.source_hunks[path] and not hunks:
                it.set_aside(path, "only reformatted")
        it.source_hunks = {path: left[path] for path in it.source}
