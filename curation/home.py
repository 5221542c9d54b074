"""The folder that holds the database, the mined code, the benchmarks and the caches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import platformdirs

from ..db.database import Database
from ..pipeline import folders
from ..pipeline.errors import Problem
from ..pipeline.records import digest

if TYPE_CHECKING:
    from ..pipeline.cluster import Cluster
    from ..pipeline.git import Repo
    from ..pipeline.site import Host, Site

Result = TypeVar("Result")


@dataclass(frozen=True)
class Home:
    path: Path
    cluster: "Cluster | None" = None

    @classmethod
    def at(cls, path: Path | None) -> Self:
        """Nothing is made until it is used."""
        return cls((path or platformdirs.user_data_path("mine-prs")).expanduser().resolve())

    def _made(self) -> Path:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Problem(f"The home {self.path} can't be made: {error.strerror}. Name another with --home.") from error
        return self.path

    @cached_property
    def db(self) -> Database:
        return Database(self._made() / "mine-prs.sqlite")

    @cached_property
    def cache(self) -> Path:
        """All that can be made again. From now until this process ends, `gc` keeps away."""
        folders.share(cache := self._made() / "cache")
        return cache

    @property
    def clones(self) -> Path:
        """Repositories that were named by URL, and whatever was fetched for a clone that lacked it."""
        return self._made() / "clones"

    @property
    def host(self) -> "Host":
        from ..pipeline.sandbox import find_sandbox
        from ..pipeline.site import Host

        return Host(self.cache, find_sandbox())

    def run(self, step: "Callable[[Site], Result]", repo: "Repo", *trees: str) -> Result:
        """Run a step on a site, here or on the cluster. It may read these trees of `repo`, and must pickle."""
        from ..pipeline.site import kept_site

        if self.cluster:
            return self.cluster.run(step, repo, trees)
        with kept_site(self.host, repo) as site:
            return step(site)

    def jobs(self, given: int | None) -> int:
        from ..pipeline.pool import default_jobs

        return given or (self.cluster.slots() if self.cluster else default_jobs())

    def vault(self, repository: str, object_id: str) -> "Repo":
        """The trees of a repository's candidates, so that they outlive the clone. `object_id` is any one of its ids."""
        from ..pipeline.git import Repo, object_format

        path = self._made() / "vaults" / f"{digest(repository)[:16]}.git"
        return Repo.create(path, object_format=object_format(object_id))

    def benchmark(self, name: str) -> Path:
        return self._made() / "benchmarks" / name

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with folders.temporary(self.cache / "tmp") as folder:
            yield folder
