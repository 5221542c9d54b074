"""The tests that depend on a change: those that the runner names, and more wherever it can't know."""

import posixpath
import re

from ...records import Environment, Limits
from ...site import Site
from ..protocol import Change
from .environment import plan_of
from .loaded import loaded_files
from .runner import NodeRunner, whole
from .touched import Edits
from .workspaces import CODE, TEST_FILE, nearest, parents, reach

_INERT = re.compile(r"\.(md|mdx|rst|txt|png|jpe?g|gif)$|(^|/)\.(github|changeset|vscode)/|(^|/)LICEN[CS]E")
# With these a test reaches code that no import names.
_HIDDEN_IMPORT = re.compile(
    rb"child_process|worker_threads|\bexeca\b|tinyexec|new Worker\(|import\.meta\.glob|require\.context|read(File|dir)"
    rb"""|\b(import|require|importActual|requireActual)\(\s*([^\s"'`)]|`[^`]*\$\{|["'][^"']*["']\s*\+)"""
)


def _hiding(change: Change) -> list[str]:
    """The files that may load any other."""
    tree = change.merged
    marks = "import( require( Actual( child_process orker exec .glob .context readFile readdir".split()  # noqa: SIM905
    found = tree.read_all(path for path in tree.grep(marks, change.root) if path.endswith(CODE))
    return [path for path, source in found.items() if _HIDDEN_IMPORT.search(source)]


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    plan, edits = plan_of(environment), Edits(change)
    every = (it.path for it in site.repo.changes(change.base.id, change.merged.id))
    paths = [it for it in every if it in change.source_files or not (it in change.test_files or _INERT.search(it))]
    paths += [
        it for it in change.test_files if it not in edits.files and not it.endswith(".snap") and it in change.merged
    ]
    if not paths and not edits.files:
        return None
    users: dict[str, list[str]] = {}
    for folder, member in plan.members.items():
        for used in member.uses:
            users.setdefault(used, []).append(folder)
    # What lies at the top of a workspace, or outside it, any member may use.
    homes = {nearest(path, plan.members) for path in paths}
    changed = set(plan.members) if homes & {None, change.root} else {home for home in homes if home is not None}
    # Through node_modules a member imports another's build output, where no runner follows.
    importing = reach([user for folder in changed for user in users.get(folder, ())], users)

    def units_of(members: list[str] | set[str]) -> set[str]:
        return {unit for it in members if (unit := nearest(posixpath.join(it, "_"), plan.units)) is not None}

    in_full = units_of(importing)
    targets = set(edits.files)
    before_tests = loaded_files(change.merged, change.root)
    traceable = all(it.endswith(CODE) and it in change.merged and it not in before_tests for it in paths)
    if not traceable or any(".config." in path for path in paths):
        in_full |= units_of(changed)
    if asked := sorted(units_of(changed) - in_full):
        runner, hiding = NodeRunner(environment, site, Limits()), _hiding(change)
        for folder in asked:
            near = [path for path in hiding if folder in parents(path)]
            found = runner.related(folder, [*paths, *near])
            loaded = [it for it, how in before_tests.items() if how == "hook" and folder in parents(it)]
            if not found or (loaded and _imports_project(change, loaded)):
                in_full.add(folder)
            else:
                targets.update(found, filter(TEST_FILE.search, near))
    return tuple(sorted({*map(whole, in_full), *(it for it in targets if it in change.merged)})) or None


def _imports_project(change: Change, setup_files: list[str]) -> bool:
    """A set-up file runs before every test, and no runner counts what it imports."""
    own = re.compile(rb"""(from|import|require)\s*\(?\s*["'](\.|[@~#]/|src/)""")
    return any(map(own.search, change.merged.read_all(setup_files).values()))
