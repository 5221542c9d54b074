"""The settings that a repository was mined with, for the commands that run far from its clone."""

from pathlib import Path

from sqlmodel import Session

from ..db.tables import Repository
from ..pipeline import settings
from ..pipeline.settings import Settings
from .home import Home


def keep(home: Home, repository: str, path: Path, chosen: Settings) -> None:
    """`path` need not exist yet: it is where the user would write the file."""
    with home.db.writing() as session:
        row = session.get_one(Repository, repository)
        row.config, row.settings = str(path.resolve()), chosen


def of(session: Session, repository: str) -> Settings:
    """As the file reads now; if it is gone, as it read then."""
    row = session.get_one(Repository, repository)
    if row.config and Path(row.config).is_file():
        return settings.load(Path(row.config))
    return row.settings or Settings()
