"""Puts a task's inline tests into a patch's source files, wherever the patch has moved their code."""

import json

from ...git import ABSENT, Entry, Tree
from ...inline_tests import graft
from ...layout import Layout
from ...split import is_mixed
from . import inherited, moves
from .scopes import Scope, Sources


def with_inline_tests(patched: Tree, tested: Tree, merged: Tree, layout: Layout) -> dict[str, Entry]:
    """The patch's source files, each with the tests that it has in `tested`, the base with the held-out tests."""
    repo = patched.repo
    changes = [*repo.changes(patched.id, merged.id), *repo.changes(patched.id, tested.id)]
    entries = {it.path: Entry(ABSENT, it.old.blob) for it in changes if it.path == moves.RECORD}
    paths = sorted({it.path for it in changes if it.path.endswith(".rs")})
    if not paths:
        return entries
    given, theirs = (
        it.read_all(path for path in paths if is_mixed(path, it, merged, layout)) for it in (patched, tested)
    )
    solved, task = Sources(merged, merged.read_all(paths)), Sources(tested, theirs)
    # The tests of a file that the solution deletes are not required, and may no longer compile.
    files = {it: graft(code, theirs.get(it, b"") * (it in merged), strict=True) for it, code in given.items()}
    ours, renamed = Sources(patched, files), moves.Renamed()

    homes = moves.homes(ours, task, merged)
    for old, new in homes.items():
        moves.move_module(ours, task, old, new, renamed)
        entries |= moves.carried(dict(moves.moved_files(ours, task, old, new)), tested)
    moves.move_examples(ours, task, merged)
    moves.note_examples(ours, task, renamed)

    # The files of tests that `inherited` edits must be the task's.
    whole = {it: tested.entries[it] for it in paths if it in tested and it not in theirs} | entries
    ours = Sources(Tree(repo, repo.overlay(patched.id, whole)), ours.files)
    sources: dict[Scope, Scope] = {it: it for it in ours.scopes()} | {new: old for old, new in homes.items()}
    for scope, old in sources.items():
        inherited.supply(ours, scope, solved.members(old))

    if renamed.starts:
        ours.files[moves.RECORD] = json.dumps(renamed.starts).encode()
    for path, source in ours.files.items():
        if source != given.get(path):
            entries[path] = Entry(patched.entries[path].mode if path in given else "100644", repo.store(source))
    return entries
