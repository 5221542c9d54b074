from hypothesis import given
from hypothesis import strategies as st

from mine_prs.evaluation.race import Stop, rounds, stopped
from tests.evaluation.test_report import runs


def test_a_dearer_agent_that_is_clearly_no_better_is_stopped():
    results = runs("cheap", "1" * 20, 0.1) + runs("dear", "10" * 10, 1.0) + runs("unpriced", "0" * 20, None)
    assert stopped(results, {"cheap", "dear", "unpriced"}) == [Stop("dear", "cheap", 20)]
    assert stopped(results, {"dear", "unpriced"}) == []


def test_a_short_run_of_ties_is_not_clear_but_a_long_one_is():
    def stops(tasks):
        return stopped(runs("cheap", "1" * tasks, 0.1) + runs("dear", "1" * tasks, 1.0), {"cheap", "dear"})

    assert not stops(20)
    assert stops(200)


@given(st.lists(st.text("01", min_size=30, max_size=30), min_size=1, max_size=5))
def test_the_cheapest_agent_and_one_that_is_ahead_of_all_cheaper_ones_are_never_stopped(field):
    results = [one for at, outcomes in enumerate(field) for one in runs(str(at), outcomes, at + 1.0)]
    for stop in stopped(results, {it.agent for it in results}):
        assert int(stop.by) < int(stop.agent)
        assert field[int(stop.by)].count("1") >= field[int(stop.agent)].count("1")


def test_rounds_hold_every_task_once_whatever_their_order():
    tasks = [f"t{at}" for at in range(25)]
    assert rounds(tasks) == rounds(reversed(tasks))
    assert sorted(task for batch in rounds(tasks) for task in batch) == sorted(tasks)
