import base64
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from scipy.stats import binomtest

from mine_prs.evaluation.report import charts
from mine_prs.evaluation.report.attempts_csv import read_attempts
from mine_prs.evaluation.report.findings import Findings
from mine_prs.evaluation.report.routing import route
from mine_prs.evaluation.report.standings import standings
from mine_prs.evaluation.results import Grid, Result
from mine_prs.pipeline.errors import Problem
from mine_prs.pipeline.records import Traits


def runs(agent, outcomes, cost=1.0):
    """`outcomes` has a letter a task: 1, 0, e for an error, or a space for one not run."""
    meaning = {"1": True, "0": False, "e": None}
    return [Result(agent, f"t{at:03}", meaning[it], cost) for at, it in enumerate(outcomes) if it != " "]


def table(*results):
    return {it.agent: it for it in standings(Grid(one for some in results for one in some))}


def test_an_attempt_that_never_starts_is_an_error_and_no_failure():
    found = table(runs("a", "1e"), runs("down", "ee"))
    assert (found["a"].pass_rate, found["a"].tasks, found["a"].errors) == (1, 1, 1)
    assert (found["down"].pass_rate, found["down"].tier, found["down"].frontier) == (None, None, False)


def test_an_agent_with_over_one_in_twenty_unpriced_has_no_cost_and_is_off_the_frontier():
    def with_unpriced(agent, count):
        return runs(agent, "1" * (40 - count), 2.0) + runs(agent, " " * (40 - count) + "1" * count, None)

    found = table(with_unpriced("few", 2), with_unpriced("many", 3))

    assert (found["few"].cost_per_task, found["few"].frontier) == (2.0, True)
    assert (found["many"].cost_per_task, found["many"].frontier) == (None, False)


def test_agents_that_ran_different_tasks_are_compared_on_those_that_both_ran():
    found = table(runs("all", "1" * 30 + "0" * 30, 1.0), runs("easy-only", "1" * 30, 2.0))
    assert (found["all"].tier, found["easy-only"].tier) == (1, 1)
    assert (found["all"].frontier, found["easy-only"].frontier) == (True, False)


def test_repeats_do_not_narrow_an_interval_or_split_a_tier():
    once, often = (table(runs("a", "1111000") * n, runs("b", "1000000") * n) for n in (1, 10))
    assert (often["a"].pass_rate_low, often["b"].tier) == (once["a"].pass_rate_low, 1)


FIELD = st.lists(st.tuples(st.integers(0, 2**24 - 1), st.integers(0, 24), st.integers(1, 4)), min_size=1, max_size=5)


@given(FIELD)
def test_intervals_frontier_and_tiers_agree_with_a_plain_calculation(field):
    outcomes = {f"a{at}": f"{bits >> shift:024b}" for at, (bits, shift, _) in enumerate(field)}
    costs = {f"a{at}": cost for at, (_, _, cost) in enumerate(field)}
    found = table(*(runs(agent, outcomes[agent], costs[agent]) for agent in outcomes))

    def beats(a, b):
        pairs = list(zip(outcomes[a], outcomes[b], strict=True))
        won, lost = pairs.count(("1", "0")), pairs.count(("0", "1"))
        return won > lost and binomtest(won, won + lost).pvalue < 0.05

    points = {agent: (outcomes[agent].count("1"), -costs[agent]) for agent in outcomes}
    for agent, it in found.items():
        mine = points[agent]
        assert (it.pass_rate_low, it.pass_rate_high) == pytest.approx(
            binomtest(mine[0], 24).proportion_ci(method="wilson"), abs=1e-6
        )
        assert it.frontier == (not any(p != mine and p[0] >= mine[0] and p[1] >= mine[1] for p in points.values()))
        assert all(found[other].tier < it.tier for other in found if beats(other, agent))
        assert it.tier == 1 or any(beats(other, agent) for other in found)


def test_advice_names_the_cheapest_of_a_tier_and_is_withheld_on_few_tasks():
    def advice(repeat):
        return Findings("x", Grid(runs("dear", "1110" * repeat, 2.0) + runs("cheap", "1101" * repeat, 0.5))).advice

    assert "use cheap" in advice(10)[0] and "saves 75%" in advice(10)[0]
    assert "can't support advice" in advice(2)[0]


def test_routing_sends_easy_tasks_to_the_cheap_agent_and_weighs_by_the_teams_mix():
    traits = {f"t{at:03}": Traits(complexity="low" if at < 50 else "high") for at in range(100)}
    grid = Grid(runs("dear", "1" * 100, 1.0) + runs("cheap", "1" * 50 + "0" * 50, 0.2))

    found = route(grid, traits)

    assert (found.routes, found.loss) == ({"low": "cheap", "high": "dear"}, 0)
    assert found.saving == pytest.approx(0.4)
    assert route(grid, traits, {"low": 0.9, "high": 0.1}).saving == pytest.approx(0.72)


def test_routing_is_judged_on_tasks_that_it_was_not_fitted_to():
    # Each cheap agent keeps up only on the tasks that made it look good.
    traits = {f"t{at:03}": Traits() for at in range(50)}
    cheap = [one for at in range(50) for one in runs(f"cheap{at}", "1" * at + "0" + "1" * (49 - at), 0.1 + at / 1e4)]
    assert route(Grid(runs("dear", "1" * 50) + cheap), traits).loss > 0.05


CLEAN = "agent,task,passed,cost_usd\na,t1,1,0.25\na,t2,0,\nb,t1,,1200.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffOur results\r\n\r\nAgent;Task;Passed;Cost (USD)\r\n"
        "a;t1;TRUE;0,25\r\n;;;\r\na;t2;FALSE;\r\nb;t1;;1.200,5\r\n",
        'cost_usd\tagent\ttask\tpassed\t\n$0.25\t a \tt1\tyes\t\nN/A\ta\tt2\tno\n"$1,200.50"\tb\tt1\terror\n',
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_the_same(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    assert read_attempts(tmp_path / "saved.csv") == read_attempts(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    "line", ['a,t3,1,"1,234"', "a,t3,maybe,1", "a,t3,1,-2", "a,t3,1,0,25", ",t3,1,1", "a,t3,1,inf"]
)
def test_a_doubtful_line_is_named(tmp_path, line):
    (tmp_path / "a.csv").write_text(CLEAN + line)
    with pytest.raises(Problem, match="line 5"):
        read_attempts(tmp_path / "a.csv")


def test_no_two_labels_of_a_crowded_chart_overlap():
    rng = random.Random(1)
    results = [
        Result(f"harness:model-{agent}", f"t{task}", rng.random() < 0.7, cost)
        for agent in range(40)
        for cost in [rng.lognormvariate(0, 0.7)]
        for task in range(200)
    ]
    figure = charts.cost_against_passes(Findings("x", Grid(results)))
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in figure.axes[0].texts]

    assert len(boxes) == 40
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 40


def test_the_page_needs_nothing_else_and_shows_names_as_text(cli, tmp_path):
    agents = ("one:<script>$x^$", "two:<script>$x^$")
    lines = [f"{agent},t{at},{(at + n) % 2},{n + 1},low" for n, agent in enumerate(agents) for at in range(6)]
    (tmp_path / "a.csv").write_text("\n".join(["agent,task,passed,cost_usd,complexity", *lines]))

    rows = cli.json("report", "--attempts", tmp_path / "a.csv", "--out", tmp_path / "out")

    assert [(it["pass_rate"], it["cost_per_task"], it["frontier"]) for it in rows] == [(0.5, 1, True), (0.5, 2, False)]
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "Pass rate by complexity" in page
    sources = re.findall(r'src="([^,"]*),([^"]*)"', page)
    assert [kind for kind, _ in sources] == ["data:image/svg+xml;base64"] * 3
    assert not any(b"<script" in base64.b64decode(svg) for _, svg in sources)
    assert "unsupported" in json.loads((tmp_path / "out/routing.json").read_text())
