"""Replays a full grid of attempts as races in random orders: what `--race` would have spent, and whom it kept."""

import argparse
import random
from pathlib import Path
from statistics import mean

from mine_prs.evaluation.race import MARGIN, ROUND, stopped
from mine_prs.evaluation.report.attempts_csv import read_attempts
from mine_prs.evaluation.report.standings import standings
from mine_prs.evaluation.results import Grid, Result


def replay(tasks: list[list[Result]]) -> tuple[float, bool]:
    """The share of the grid's dollars spent, and whether each frontier agent, or one as cheap and as good, was kept."""
    everything = [it for task in tasks for it in task]
    running, paid = {it.agent for it in everything}, []
    for start in range(0, len(tasks), ROUND):
        paid += [it for task in tasks[start : start + ROUND] for it in task if it.agent in running]
        running -= {stop.agent for stop in stopped(paid, running)}
    truth = [it for it in standings(Grid(everything)) if it.cost_per_task is not None]
    kept = [it for it in truth if it.agent in running]
    sound = all(
        any(it.cost_per_task <= best.cost_per_task and it.pass_rate >= best.pass_rate - MARGIN - 1e-9 for it in kept)
        for best in truth
        if best.frontier
    )
    return sum(it.cost_usd or 0 for it in paid) / sum(it.cost_usd or 0 for it in everything), sound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("attempts", type=Path)
    parser.add_argument("--orders", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args()
    by_task: dict[str, list[Result]] = {}
    for result in read_attempts(args.attempts)[0]:
        by_task.setdefault(result.task, []).append(result)
    rng = random.Random(args.seed)
    for count in dict.fromkeys((len(by_task), min(100, len(by_task)))):
        races = [replay(rng.sample(list(by_task.values()), count)) for _ in range(args.orders)]
        spent, sound = mean(share for share, _ in races), sum(ok for _, ok in races)
        print(f"{count} tasks: spent {spent:.1%} of the grid's dollars; kept the frontier in {sound} of {args.orders}")


if __name__ == "__main__":
    main()
