"""The one trial: a task's tests on its base, some patch and the held-out tests. It proves tasks and grades patches."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from operator import or_

from . import services, toolchains
from .git import ABSENT, SYMLINK, Entry, Repo, Tree
from .layout import Layout, is_misnamed_module
from .records import Suite, Task
from .site import Site
from .split import is_test_file, layout_of
from .toolchains.protocol import Access, Report, Runner, Warden
from .toolchains.rust.restoring import with_inline_tests


class Trial:
    def __init__(self, task: Task, tree: str, suites: Sequence[Suite], site: Site, stack: ExitStack) -> None:
        self._task, self._tree, self._suites, self._site, self._stack = task, tree, suites, site, stack
        self._runners: list[tuple[Suite, Runner]] = []
        self.restart()

    def restart(self) -> None:
        """Undo all that earlier runs left behind."""
        self._stack.close()
        place(self._site, self._tree)
        self._runners = []
        for suite in self._suites:
            site = services.surrounded(self._site, suite.environment.settings)
            started = toolchains.named(suite.environment.toolchain).start(suite.environment, site, self._task.limits)
            self._runners.append((suite, self._stack.enter_context(started)))

    @property
    def access(self) -> Access:
        return reduce(or_, (runner.access for _, runner in self._runners), Access())

    def run(self, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0) -> Report:
        whole = Report()
        for suite, runner in self._runners:
            part = runner.run(suite.targets, only=only, watch=watch, seed=seed)
            services.check(self._site)
            for test, outcome in part.outcomes.items():
                whole.add(test, outcome, part.messages.get(test, ""))
            whole.unloadable |= part.unloadable
            whole.exhausted |= part.exhausted
            for path, tests in part.readers.items():
                whole.readers.setdefault(path, set()).update(tests)
            whole.doubt = whole.doubt or part.doubt
            whole.log += part.log
        return whole


def _applied(repo: Repo, base: str, *patches: str) -> Tree:
    return Tree(repo, repo.apply(base, *patches))


def base_tree(repo: Repo, task: Task) -> Tree:
    return _applied(repo, task.base)


def merged_tree(repo: Repo, task: Task) -> Tree:
    return _applied(repo, task.base, task.solution, task.tests)


def held_out_paths(repo: Repo, task: Task) -> list[str]:
    return [change.path for change in repo.changes(task.base, _applied(repo, task.base, task.tests).id)]


def tree_under_test(repo: Repo, task: Task, patch: str | bytes) -> str:
    """The base with the patch, but with every test file and test setting as the task has them."""
    merged = merged_tree(repo, task)
    patched = Tree(repo, repo.apply(task.base, patch))
    layout = layout_of(base_tree(repo, task), merged, task.paths)
    tested = _applied(repo, task.base, task.tests)
    held_out = set(held_out_paths(repo, task))
    used = {toolchains.named(environment.toolchain) for environment in task.environments}
    entries: dict[str, Entry] = {}
    for change in repo.changes(patched.id, merged.id):
        path = change.path
        if change.deleted and path not in held_out and _is_new_source(path, patched, layout):
            continue
        # Of a Rust source file only the tests are held out: the rest may be the fix.
        if is_test_file(path, merged, layout) or (path in held_out and not (path.endswith(".rs") and path in merged)):
            entries[path] = change.new
        elif guards := toolchains.guarding(merged, path, used):
            content = given = _content(patched, path)
            if change.old.mode == SYMLINK != change.new.mode:  # the runner would read what the guard has not seen
                content = None
            for toolchain in guards:
                content = toolchain.guard(path, content, partial(_content, merged, path))
            if content is None:
                entries[path] = Entry(ABSENT, change.old.blob)
            elif content != given:
                entries[path] = Entry("100644" if change.deleted else change.new.mode, repo.store(content))

    def is_test(path: str) -> bool:
        return layout.role(path) == "test"

    for warden in (it for it in toolchains.TOOLCHAINS if isinstance(it, Warden)):
        for path, content in warden.guard_tree(patched, merged, is_test).items():
            if is_test(path):
                continue
            if content is None:
                entries[path] = Entry(ABSENT, patched.id)
            else:
                entries[path] = Entry(merged.entries[path].mode if path in merged else "100644", repo.store(content))
    return repo.overlay(patched.id, entries | with_inline_tests(patched, tested, merged, layout))


def _is_new_source(path: str, patched: Tree, layout: Layout) -> bool:
    """A fix may need a module of its own that is named like a test."""
    neighbour = posixpath.join(posixpath.dirname(path), "module.py")
    return layout.role(neighbour) == "source" and is_misnamed_module(path, partial(patched.read, path))


def _content(tree: Tree, path: str) -> bytes | None:
    return tree.read(path) if path in tree else None


def place(site: Site, tree: str) -> None:
    site.move(tree, keep=tuple(pattern for toolchain in toolchains.TOOLCHAINS for pattern in toolchain.KEEP))


@contextmanager
def trial(task: Task, patch: str | bytes, suites: Sequence[Suite], site: Site) -> Iterator[Trial]:
    with ExitStack() as stack:
        yield Trial(task, tree_under_test(site.repo, task, patch), suites, site, stack)
