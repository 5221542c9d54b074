"""Writes candidates' prompts: from the template, or with the model that the user named."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..db.tables import Pull, Revision, Status
from ..pipeline import settings
from ..pipeline.added_dependencies import dependency_constraints
from ..pipeline.build import Built
from ..pipeline.errors import Problem, StepError, UsageProblem
from ..pipeline.git import Tree
from ..pipeline.layout import Layout
from ..pipeline.pool import side_by_side
from ..pipeline.records import Task
from ..pipeline.vet import verdicts
from ..pipeline.vet.case import Case
from ..pipeline.vet.diffs import only
from ..pipeline.vet.leaks import leaks
from ..pipeline.vet.records import LlmSettings
from ..prompts.draft import BY_TEMPLATE, Brief, check_templates, draft
from ..prompts.rendering import BrokenTemplate
from . import kept_settings, review
from .home import Home
from .vetting import vet_again
from .watcher import Watcher

if TYPE_CHECKING:
    from ..prompts.llm import Llm

_OPENAI = "https://api.openai.com/v1"
_USUAL_ANSWER = 500

Entry = tuple[Pull, Revision]


@contextmanager
def _templates() -> Iterator[None]:
    try:
        yield
    except BrokenTemplate as error:
        raise UsageProblem(f"A template is broken. {error}. Mend it, or take it out of `llm.templates`.") from error


def _checked(chosen: LlmSettings, model: str | None) -> LlmSettings:
    with _templates():
        check_templates(chosen.templates)
    return chosen.but(model=model or chosen.model)


def _brief(home: Home, pull: Pull, task: Task, interface: Sequence[tuple[str, str]]) -> Brief:
    layout, facts = Layout(task.paths, tuple), pull.facts
    return Brief(
        pull.number,
        facts.title,
        facts.body,
        task.solution,
        interface,
        issues=[f"{issue.title}\n\n{issue.body}" for issue in facts.issues],
        source=only(task.solution, lambda path: layout.role(path) != "other"),
        tests=task.tests,
        constraints=dependency_constraints(task, home.vault(pull.repository, pull.merge)),
    )


def template_draft(home: Home, pull: Pull, built: Built, templates: Path | None) -> str:
    try:
        case = Case.of("", built.task.solution, built.task.tests, built.task.paths)
    except Problem:  # vetting will report it; the candidate is proven all the same
        case = Case("", (), ())
    with _templates():
        brief = _brief(home, pull, built.task, built.interface)
        return draft(brief, templates, lambda text: bool(leaks(case.asking(text))))


def _connect(home: Home, chosen: LlmSettings) -> "Llm":
    from ..prompts.budget import Budget
    from ..prompts.llm import Endpoint, Llm

    assert chosen.model
    # A repository's settings may be a stranger's, so the address that they name never gets the OpenAI key.
    variable = "MINE_PRS_LLM_KEY" if chosen.base_url or os.environ.get("MINE_PRS_LLM_KEY") else "OPENAI_API_KEY"
    address, key = chosen.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI, os.environ.get(variable, "").strip()
    if address == _OPENAI and not key:
        raise UsageProblem(f"{chosen.model} needs a key. Set {variable}, or name a local server in OPENAI_BASE_URL.")
    if not address.startswith(("http://", "https://")) or not (key.isascii() and key.isprintable()):
        raise UsageProblem(f"OPENAI_BASE_URL must start with http:// or https://, and {variable} must be plain text.")
    endpoint = Endpoint(chosen.model, address, key, variable, chosen.timeout, chosen.retries, chosen.max_output_tokens)
    budget = Budget(chosen.model, chosen.budget, chosen.budget_tokens, chosen.prices)
    return Llm(endpoint, budget, home.cache / "llm")


def _estimate(llm: "Llm", briefs: Sequence[Brief], chosen: LlmSettings) -> str:
    from ..prompts.author import Parts, request

    asked = (request(brief, chosen.templates, chosen.max_input_chars) for brief in briefs)
    sizes = [len(str(messages)) // 4 for messages in asked if not llm.remembered(messages, Parts)]
    tokens = sum(sizes) + _USUAL_ANSWER * len(sizes)
    if llm.budget.price(1, 1) is None:
        cost = f"about {tokens:,} tokens. Its price is unknown (`llm.prices`), so the budget is in tokens: "
        cost += f"{chosen.budget_tokens:,}"
    else:
        usd = sum(llm.budget.price(size, _USUAL_ANSWER) or 0 for size in sizes)
        cost = f"about ${usd:.2f} for {tokens:,} tokens, and more with redrafts. The budget is ${chosen.budget:.2f}"
    host = urlsplit(llm.endpoint.address).netloc.rpartition("@")[2]
    sending = f"Sending the text and diff of {len(sizes):,} of {len(briefs):,} to {chosen.model} at {host}."
    return f"{sending} Likely cost: {cost}."


def _draft_all(home: Home, llm: "Llm", entries: Sequence[Entry], chosen: LlmSettings, watcher: Watcher) -> list[str]:
    from ..prompts.author import write
    from ..prompts.llm import NoAnswer

    def step(entry: Entry) -> str:
        pull, revision = entry
        case = verdicts.case_of("", revision.task, Tree(home.vault(pull.repository, pull.merge), revision.task.base))

        def faults(prompt: str) -> list[str]:
            return [f"{flag.kind}: {flag.evidence}" for flag in verdicts.faults_of_draft(case.asking(prompt))]

        try:
            brief = _brief(home, pull, revision.task, revision.interface)
            return write(llm, brief, faults, chosen.templates, chosen.max_input_chars)
        except (NoAnswer, BrokenTemplate) as error:
            raise StepError(str(error)) from error

    with _templates():
        watcher.say(_estimate(llm, [_brief(home, pull, it.task, it.interface) for pull, it in entries], chosen))
    watcher.begin("Drafting", len(entries))
    drafted, by = [], f"llm:{chosen.model}"
    with side_by_side(step, entries, chosen.jobs) as results, closing(llm):
        for (pull, revision), result in results:
            if isinstance(result, StepError):
                kept = "template draft" if revision.prompt_by == BY_TEMPLATE else "earlier draft"
                watcher.say(f"{pull.id} keeps its {kept}. {chosen.model} wrote none: {result.cause.rstrip('.')}.")
            else:
                try:
                    review.edit(home, pull.id, revision.number, by, prompt=result, prompt_by=by)
                    drafted.append(pull.id)
                    watcher.outcome(pull.id, "drafted", pull.facts.title)
                except Problem as problem:
                    watcher.say(f"The draft was not stored: {problem}")
            watcher.advance()
    cost = "" if llm.budget.price(1, 1) is None else f", ${llm.budget.usd:.2f}"
    watcher.say(f"{chosen.model} drafted {len(drafted):,} of {len(entries):,}: {llm.budget.tokens:,} tokens{cost}.")
    return drafted


def prepared(home: Home, chosen: LlmSettings, model: str | None) -> LlmSettings:
    """The settings with the command line's model. A broken template or a missing key shows before a long build."""
    chosen = _checked(chosen, model)
    if chosen.model:
        _connect(home, chosen).close()
    return chosen


def draft_stage(home: Home, rows: Sequence[Pull], chosen: LlmSettings, watcher: Watcher) -> None:
    """Only pending candidates that still have the template's draft: a new prompt would void an approval."""
    if not chosen.model:
        return
    with home.db.reading() as session:
        built = [review.current(session, row.id) for row in reversed(rows) if row.revision]
    if due := [(pull, it) for pull, it in built if pull.status == Status.PENDING and it.prompt_by == BY_TEMPLATE]:
        with closing(_connect(home, chosen)) as llm:
            _draft_all(home, llm, due, chosen, watcher)


def redraft(
    home: Home, names: Sequence[str], model: str | None, budget: float | None, config: Path | None, watcher: Watcher
) -> list[str]:
    with home.db.reading() as session:
        entries = {pull.id: (pull, it) for pull, it in (review.current(session, name) for name in names)}
        repositories = {pull.repository for pull, _ in entries.values()}
        if len(repositories) > 1 and not config:  # one's settings are no consent to send another's code
            raise UsageProblem("These candidates are of several repositories. Name those of one, or give --config.")
        chosen = _checked((settings.load(config) if config else kept_settings.of(session, *repositories)).llm, model)
    if not chosen.model:
        raise UsageProblem("No model is named. Give one with --model, or as `llm.model` in mine-prs.toml.")
    for pull, revision in list(entries.values()):
        if revision.prompt_by == review.BY_PERSON:
            watcher.say(f"{pull.id} is left alone: a person edited its prompt.")
            del entries[pull.id]
    if not entries:
        return []
    with closing(_connect(home, chosen if budget is None else chosen.but(budget=budget))) as llm:
        if budget is not None and llm.budget.price(1, 1) is None:
            raise UsageProblem(f"{chosen.model} has no known price, so --budget can't be kept. Set `llm.prices`.")
        drafted = _draft_all(home, llm, list(entries.values()), chosen.but(budget=llm.budget.most_usd), watcher)
    for name in drafted:
        it = vet_again(home, name)
        for flag in it.revision.flags if it.revision else ():
            watcher.outcome(name, flag.kind, flag.evidence)
    if llm.given_up and not drafted:
        raise Problem(f"{chosen.model} can't be used: {llm.given_up.rstrip('.')}.")
    return drafted
