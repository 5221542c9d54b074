"""Proves a benchmark's tasks again, on this machine and today. It changes nothing."""

from collections.abc import Iterator, Sequence

from ..pipeline.controls import Health, health
from ..pipeline.errors import StepError
from ..pipeline.pool import default_jobs, side_by_side
from .bundle import Bundle, FrozenTask
from .grading import scratch_repo
from .home import Home
from .watcher import Watcher


def verify(
    home: Home, bundle: Bundle, names: Sequence[str], watcher: Watcher, *, repeat: int = 1, jobs: int | None = None
) -> Iterator[tuple[str, Health]]:
    tasks = [bundle.task(name) for name in names or bundle.manifest.tasks]

    def step(it: FrozenTask) -> Health:
        with scratch_repo(home, bundle.repo(it, home.cache), it.task.base) as repo:
            rounds = (health(it.task, it.proof, repo, home.host) for _ in range(repeat))
            return next((found for found in rounds if found.state != "sound"), Health("sound"))

    watcher.begin("Proving again", len(tasks))
    with side_by_side(step, tasks, jobs or default_jobs()) as results:
        for it, result in results:
            watcher.advance()
            yield it.id, Health("error", str(result)) if isinstance(result, StepError) else result
