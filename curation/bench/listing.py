"""The queue: which pull requests a view holds, best first. An index gives the order, so a page reads only its rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from sqlalchemy import ColumnElement, String, cast, exists, false, literal, text, true, tuple_
from sqlalchemy.orm import aliased
from sqlmodel import Session, and_, col, func, not_, or_, select

from ...db import tally
from ...db.tables import Decision, Pull, Repository, Revision, Status
from ...pipeline.records import Flag
from .. import review
from ..mix import TRAITS
from .seats import Seat

PAGE = 50
TABS = {
    "pending": "To review",
    "aside": "Set aside",
    "mending": "Being mended",
    "approved": "Approved",
    "rejected": "Rejected",
    "dropped": "Dropped",
    "error": "Errors",
    "selected": "Not built",
    "all": "All",
}

_ORDER: tuple[Any, ...] = (col(Pull.score), col(Pull.merged_at), col(Pull.id))
_MENDING = and_(col(Pull.status).in_((Status.SELECTED, Status.DROPPED, Status.ERROR)), col(Pull.revision).is_not(None))
# The index holds the flags. In the table they lie behind the patches.
_FLAGS = (
    "json_each(coalesce((SELECT flags FROM revision AS it INDEXED BY revision_flags "
    "WHERE it.pull_id = pull.id AND it.number = pull.revision), pull.flags))"
)


@dataclass(frozen=True)
class View:
    """The queue's filters, which go along in every link."""

    status: str = "pending"
    q: str = ""
    flag: str = ""
    reason: str = ""
    repository: str = ""
    language: str = ""
    area: str = ""
    kind: str = ""
    complexity: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        given = {it.name: query[it.name].strip()[:500] for it in fields(cls) if query.get(it.name)}
        return cls(**{name: value for name, value in given.items() if name != "status" or value in TABS})

    @property
    def query(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value != getattr(View, name)}

    @property
    def narrowed(self) -> bool:
        return self != View(self.status)


@dataclass(frozen=True)
class Row:
    pull: Pull
    flags: Sequence[Flag]


class Listing:
    def __init__(self, session: Session, seat: Seat, view: View) -> None:
        self._session, self._view = session, view
        self.repositories = dict(session.exec(select(Repository.key, Repository.name)).all())
        self._aside = or_(col(Pull.id).in_(sorted(seat.skipped)), self._awaits_another(seat))

    def _awaits_another(self, seat: Seat) -> ColumnElement[bool]:
        if all(review.approvals_needed(self._session, key) == 1 for key in self.repositories):
            return false()
        later = aliased(Decision)
        overruled = exists().where(
            col(later.pull_id) == Decision.pull_id,
            col(later.id) > Decision.id,
            col(later.verdict) == Status.REJECTED,
            col(later.undone_at).is_(None),
        )
        own = select(Decision.pull_id, Decision.revision).where(
            Decision.reviewer == seat.name, Decision.verdict == Status.APPROVED, col(Decision.undone_at).is_(None)
        )
        return tuple_(col(Pull.id), col(Pull.revision)).in_(own.where(~overruled))

    def _in_tab(self, tab: str) -> ColumnElement[bool]:
        pending = col(Pull.status) == Status.PENDING
        special = {
            "pending": and_(pending, not_(self._aside)),
            "aside": and_(pending, self._aside),
            "mending": _MENDING,
            "all": true(),
        }
        return special.get(tab, col(Pull.status) == tab)

    def _conditions(self) -> list[Any]:
        view = self._view
        found: list[Any] = [self._in_tab(view.status)]
        found += [
            getattr(Pull, name) == value for name in (*TRAITS, "reason", "repository") if (value := getattr(view, name))
        ]
        if view.flag in ("any", "none"):
            found.append(text(f"{'NOT ' * (view.flag == 'none')}EXISTS (SELECT 1 FROM {_FLAGS})"))
        elif view.flag:
            kind = f"EXISTS (SELECT 1 FROM {_FLAGS} WHERE json_extract(value, '$.kind') = :flag)"
            found.append(text(kind).bindparams(flag=view.flag))
        places: list[Any] = [
            func.json_extract(Pull.facts, f"$.{part}", type_=String) for part in ("title", "author", "body")
        ]
        places += [col(Pull.id), cast(Pull.source_files, String), cast(Pull.test_files, String)]
        for word in view.q.split()[:20]:
            found.append(or_(*(place.contains(word.removeprefix("#"), autoescape=True) for place in places)))
        return found

    def rows(self, page: int) -> list[Row]:
        """One more than a page holds, if another page follows."""
        best = (column.desc() for column in _ORDER)
        ids = self._session.exec(
            select(Pull.id).where(*self._conditions()).order_by(*best).offset(page * PAGE).limit(PAGE + 1)
        ).all()
        current = and_(Revision.pull_id == Pull.id, Revision.number == Pull.revision)
        query = select(Pull, Revision.flags).outerjoin(Revision, current).where(col(Pull.id).in_(ids))
        found = {
            pull.id: Row(pull, pull.flags if flags is None else flags) for pull, flags in self._session.exec(query)
        }
        return [found[pull_id] for pull_id in ids]

    def beside(self, pull: Pull, forward: bool = True) -> str | None:
        """The next or the previous of this view, going round at its end. `pull` itself need not be in the view."""
        key = tuple_(*_ORDER)
        here = tuple_(*(literal(getattr(pull, column.key), column.type) for column in _ORDER))
        order = [column.desc() if forward else column for column in _ORDER]
        query = select(Pull.id).where(*self._conditions()).order_by(*order).limit(1)
        for part in (key < here, key > here) if forward else (key > here, key < here):
            if found := self._session.exec(query.where(part)).first():
                return found
        return None

    def counts(self) -> Counter[str]:
        """Of each tab, whatever the other filters."""
        counts: Counter[str] = Counter()
        repository = self._view.repository
        for (_, status), pulls in tally.counts(self._session, "reason", repository).items():
            counts.update({status: pulls, "all": pulls})
        within = [Pull.repository == repository] if repository else []
        # Left to itself, SQLite may take another index, and read every dropped pull request.
        mending = text(
            "SELECT count(*) FROM pull INDEXED BY pull_built WHERE revision IS NOT NULL "
            "AND status IN ('selected', 'dropped', 'error') AND :repository IN ('', repository)"
        )
        counts["mending"] = self._session.connection().execute(mending, {"repository": repository}).scalar_one()
        aside = self._session.exec(select(Pull.status).where(self._aside, *within)).all()
        counts["aside"] = aside.count(Status.PENDING)
        counts["pending"] -= counts["aside"]
        return counts

    def dropped(self) -> list[tuple[str, int]]:
        reasons = tally.counts(self._session, "reason", self._view.repository)
        return [(reason, pulls) for (reason, status), pulls in reasons.most_common() if status == Status.DROPPED]
