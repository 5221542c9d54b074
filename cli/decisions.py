"""`approve`, `reject`, `undo`, `edit` and `restore`."""

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..pipeline.errors import Problem
from . import options
from .candidates import flag_lines
from .options import command_line
from .terminal import say, suggest

if TYPE_CHECKING:
    from ..curation.home import Home
    from ..db.queries import Candidate

revision_option = click.option(
    "--revision", "seen", type=int, metavar="N", help="Refuse unless N is the current revision."
)
note_option = click.option("--note", default="", help="A remark to keep with the decision.")


@click.command()
@click.argument("names", metavar="ID...", nargs=-1, required=True)
@note_option
@revision_option
@options.reviewer_option
@options.home_option
def approve(names: tuple[str, ...], note: str, seen: int | None, reviewer: str | None) -> None:
    """Approve candidates for the next benchmark."""
    from ..curation import review
    from ..db.tables import Status

    for it in review.decide(options.open_home(), names, Status.APPROVED, options.who(reviewer), note=note, seen=seen):
        say(f"Approved {it.pull.id}, revision {it.pull.revision}.")
        if it.pull.status != Status.APPROVED:
            say("  It still needs another reviewer's approval (`review.approvals`).")
        for line in flag_lines(it.revision) if it.revision else ():
            say(f"  open flag: {line}")
    suggest("Make a benchmark", command_line("freeze", "NAME"))


@click.command()
@click.argument("names", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", required=True, help="vacuous, welded, saturated, unclear or other; or your own words.")
@note_option
@revision_option
@options.reviewer_option
@options.home_option
def reject(names: tuple[str, ...], reason: str, note: str, seen: int | None, reviewer: str | None) -> None:
    """Leave candidates out, and say why."""
    from ..curation import review
    from ..db.tables import Status

    home, name = options.open_home(), options.who(reviewer)
    for it in review.decide(home, names, Status.REJECTED, name, reason=reason, note=note, seen=seen):
        say(f"Rejected {it.pull.id}, revision {it.pull.revision}.")


@click.command()
@click.argument("name", metavar="ID")
@options.reviewer_option
@options.home_option
def undo(name: str, reviewer: str | None) -> None:
    """Take back your last decision on a candidate."""
    from ..curation import review

    it = review.undo(options.open_home(), name, options.who(reviewer))
    say(f"Taken back: {it.pull.id} is {it.pull.status}.")


@click.command()
@click.argument("name", metavar="ID")
@click.argument("number", metavar="REVISION", type=int)
@options.reviewer_option
@options.home_option
def restore(name: str, number: int, reviewer: str | None) -> None:
    """Bring back an earlier revision's prompt and tests, as a new revision."""
    from ..curation import review

    home = options.open_home()
    with home.db.reading() as session:
        pull, revision = review.current(session, name)
    _follow_edit(home, review.restore(home, pull.id, number, options.who(reviewer), revision.number), revision.number)


@click.command()
@click.argument("name", metavar="ID")
@click.option("--tests", is_flag=True, help="Edit the held-out test files, not the prompt.")
@click.option("--file", "paths", multiple=True, metavar="PATH", help="Edit this test file, or add it; may be repeated.")
@options.reviewer_option
@options.home_option
def edit(name: str, tests: bool, paths: tuple[str, ...], reviewer: str | None) -> None:
    """Edit a candidate's prompt or tests in $EDITOR.

    The result is a new revision, to be approved again. Edited tests are proven again at once.
    """
    from ..curation import review

    home = options.open_home()
    with home.db.reading() as session:
        pull, revision = review.current(session, name)
    tests = tests or bool(paths)
    files = review.held_out_files(home, pull, revision, paths) if tests else {"prompt.md": revision.prompt.encode()}
    folder = Path(tempfile.mkdtemp(prefix=f"{pull.id}-"))
    try:
        edited = _in_editor(folder, files)
        prompt = None if tests else (folder / "prompt.md").read_text("utf-8-sig")
        it = review.edit(
            home, pull.id, revision.number, options.who(reviewer), prompt=prompt, files=edited if tests else None
        )
    except (Problem, click.ClickException, UnicodeDecodeError, OSError) as error:
        why = "The prompt is not UTF-8. Save it as UTF-8." if isinstance(error, UnicodeDecodeError) else error
        raise Problem(f"{why}\nNothing was saved. Your text is in {folder}.") from error
    shutil.rmtree(folder)
    _follow_edit(home, it, revision.number)


def _follow_edit(home: "Home", it: "Candidate", before: int) -> None:
    from ..curation import review

    pull = it.pull
    say("Nothing changed." if it.pull.revision == before else f"Saved {pull.id} as revision {it.pull.revision}.")
    if it.revision and not it.revision.proof:
        say("Proving it…")
        it = review.prove(home, pull.id)
        if it.revision and not it.revision.proof:
            again = command_line("edit", pull.id, "--tests")
            raise Problem(
                f"It can't be approved ({it.pull.reason or 'error'}): {it.pull.detail}\nMend it with `{again}`."
            )
    if it.pull.revision != before:
        from ..curation.vetting import vet_again

        vetted = vet_again(home, pull.id).revision
        for line in flag_lines(vetted) if vetted else ():
            say(f"  open flag: {line}")
        suggest("Approve it", command_line("approve", pull.id))


def _in_editor(folder: Path, files: dict[str, bytes]) -> dict[str, bytes]:
    """The editor's command goes through a shell, so a repository's file names are made harmless first."""
    copies = {}
    for at, (path, content) in enumerate(files.items()):
        name = "".join(char if char.isalnum() or char in "._-" else "_" for char in Path(path).name)
        copies[path] = folder / str(at) / name if len(files) > 1 else folder / name
        copies[path].parent.mkdir(exist_ok=True)
        copies[path].write_bytes(content)
    click.edit(filename=[str(copy) for copy in copies.values()])
    return {path: copy.read_bytes() for path, copy in copies.items()}
