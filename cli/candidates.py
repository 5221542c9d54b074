"""`list` and `show`."""

import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from . import options
from .options import command_line
from .terminal import coloured, plain, print_json, say, suggest

if TYPE_CHECKING:
    from ..db.queries import Candidate
    from ..db.tables import Decision, Pull, Revision

_PROMPT_BY = {"template": "drafted from a template, not written by an LLM", "person": "edited by a person"}


def as_record(it: "Candidate") -> dict[str, object]:
    pull, revision = it.pull, it.revision
    proof = revision and revision.proof and (revision.full_proof or revision.proof)
    return {
        "id": pull.id,
        "pr": pull.number,
        "title": pull.facts.title,
        "author": pull.facts.author,
        "merged_at": pull.merged_at.isoformat(),
        "base": pull.facts.base,
        "merge": pull.merge,
        "status": pull.status,
        "reason": pull.reason,
        "detail": pull.detail,
        "source_files": pull.source_files,
        "test_files": pull.test_files,
        "fail_to_pass": proof.fail_to_pass if proof else [],
        "pass_to_pass": proof.pass_to_pass if proof else [],
        "flags": [flag.model_dump() for flag in (revision or pull).flags],
        **pull.traits.model_dump(),
        "prompt": revision and revision.prompt,
        "prompt_by": revision and revision.prompt_by,
        "revision": pull.revision,
    }


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Every pull request seen, not only the candidates.")
@options.json_option
@options.home_option
def list_(everything: bool, as_json: bool) -> None:
    """List the candidates, newest first."""
    from ..db import queries
    from ..db.tables import Status

    statuses = () if everything else (Status.PENDING, Status.APPROVED, Status.REJECTED)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    pending, listed = None, False
    with options.open_home().db.reading() as session:
        id_width = queries.longest_id(session, statuses) if not as_json else 0
        for it in queries.candidates(session, statuses):
            listed = True
            if as_json:
                print_json(as_record(it))
                continue
            pending = pending or (it.pull.id if it.pull.status == Status.PENDING else None)
            state = it.pull.reason if it.pull.status == Status.DROPPED and it.pull.reason else it.pull.status
            flags = "".join(f"[{kind}] " for kind in sorted({flag.kind for flag in (it.revision or it.pull).flags}))
            text = plain(flags + it.pull.facts.title).replace("\n", " ")[: max(20, width - id_width - 28)]
            click.echo(f"{it.pull.id:<{id_width}}  {it.pull.merged_at:%Y-%m-%d}  {coloured(state, 12)}  {text}")
    if not listed:
        say("Nothing was mined into this home yet." if everything else "This home holds no candidate.")
        suggest("Mine some", command_line("--since", "30d"))
    elif pending:
        say()
        suggest("Read one", command_line("show", pending))


@click.command()
@click.argument("name", metavar="ID")
@options.json_option
@options.home_option
def show(name: str, as_json: bool) -> None:
    """Show one candidate in full, or why it was dropped."""
    from ..curation import history
    from ..db import queries
    from ..db.tables import Status

    with options.open_home().db.reading() as session:
        it = queries.find(session, name)
        decisions = queries.decisions(session, it.pull.id)
        events = history.events(session, it.pull.id)
    if as_json:
        print_json(_in_full(it, decisions))
        return
    pull = it.pull
    click.echo(f"{click.style(pull.id, bold=True)}  {coloured(pull.status)}  {plain(pull.facts.title)}")
    click.echo(plain(f"by {pull.facts.author}, merged {pull.merged_at:%Y-%m-%d %H:%M} UTC as {pull.merge[:10]}"))
    if pull.reason or pull.detail:
        _section(pull.reason or pull.status, pull.detail)
    _section(
        "Files", *(f"source  {path}" for path in pull.source_files), *(f"test    {path}" for path in pull.test_files)
    )
    if pull.kind:
        _section("Work", f"{pull.kind} in {pull.area}; {pull.language}; {pull.complexity} complexity")
    if pull.facts.labels or pull.facts.reviews or pull.facts.issues:
        issues = (f"closes #{issue.number}: {issue.title}" for issue in pull.facts.issues)
        _section("On GitHub", *issues, *(f"label {label}" for label in pull.facts.labels), *pull.facts.reviews)
    if it.revision:
        _print_revision(it.revision)
    else:
        _section("Flags", *flag_lines(pull))
    _section("History", *map(str, events))
    if pull.status == Status.PENDING:
        say()
        suggest("Keep it", command_line("approve", pull.id))
        suggest("Mend it", command_line("edit", pull.id))
        suggest("Leave it out", command_line("reject", pull.id, "--reason", "unclear"))


def _in_full(it: "Candidate", decisions: Sequence["Decision"]) -> dict[str, object]:
    revision = it.revision
    return as_record(it) | {
        **it.pull.facts.model_dump(include={"body", "branch", "labels", "reviews", "issues"}),
        "solution": revision and revision.task.solution,
        "tests": revision and revision.task.tests,
        "digest": revision and revision.digest,
        "flaky": revision.proof.flaky if revision and revision.proof else [],
        "environments": [one.model_dump() for one in revision.task.environments] if revision else [],
        "decisions": [one.model_dump(mode="json", exclude={"id", "pull_id"}, warnings=False) for one in decisions],
    }


def _section(title: str, *lines: str) -> None:
    if lines:
        click.echo("\n" + click.style(title, bold=True))
        for line in plain("\n".join(lines)).split("\n"):
            click.echo(f"  {line}".rstrip())


def flag_lines(revision: "Revision | Pull") -> list[str]:
    places = (f" ({flag.file}{f':{flag.line}' if flag.line else ''})" if flag.file else "" for flag in revision.flags)
    return [f"{flag.kind}{place}: {flag.evidence}" for flag, place in zip(revision.flags, places, strict=True)]


def _print_revision(revision: "Revision") -> None:
    proofs = ("".join(f"\n    {line}" for line in flag.proof.splitlines()) for flag in revision.flags)
    _section("Flags", *map(str.__add__, flag_lines(revision), proofs))
    _section(
        f"Prompt (revision {revision.number}, {_PROMPT_BY.get(revision.prompt_by, revision.prompt_by)})",
        revision.prompt.rstrip(),
    )
    if proof := revision.proof and (revision.full_proof or revision.proof):
        first = proof.defining_first[:20]
        whys = (proof.failures.get(test, "").strip().split("\n") for test in first)
        lines = [
            f"{test}\n    {next((line for line in why if line.startswith('E ')), why[0])[:200]}".rstrip()
            for test, why in zip(first, whys, strict=True)
        ]
        more = [f"and {len(proof.fail_to_pass) - 20} more"] if proof.fail_to_pass[20:] else []
        _section(f"Fail to pass: {len(proof.fail_to_pass):,}; pass to pass: {len(proof.pass_to_pass):,}", *lines, *more)
        _section("Flaky, so never required", *proof.flaky[:20])
    _section(
        "Environment",
        *(
            f"{it.root or '.'}: {it.toolchain} {it.runtime}, {len(it.packages)} packages, from {it.origin}"
            for it in revision.task.environments
        ),
    )
    for title, patch in (("Held-out tests", revision.task.tests), ("Solution", revision.task.solution)):
        click.echo("\n" + click.style(title, bold=True))
        for line in plain(patch).splitlines():
            click.secho(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
