from mine_prs.curation import bundle
from mine_prs.curation.home import Home
from mine_prs.db.tables import Attempt
from mine_prs.evaluation import race
from tests.conftest import needs_sandbox
from tests.evaluation.rig import rig  # noqa: F401


@needs_sandbox
def test_a_resumed_race_stops_paying_for_the_dearer_agent_and_the_report_says_so(rig):  # noqa: F811
    home, one, folder = Home.at(rig.cli.home), rig.bundle.task("tally-1"), rig.cli.cwd / "many"
    tasks = [one.but(id=f"tally-{at}", digest=f"{at:064}") for at in range(race.ROUND + 1)]
    bundle.write(folder, "many", one.merged_at, tasks, {one.source: rig.bundle.repo(one, home.cache)})
    first, [last] = race.rounds(it.digest for it in tasks)
    with home.db.writing() as session:
        for agent, verdict, cost in (("tiny:cheap", "pass", 1), ("tiny:dear", "fail", 5)):
            facts = {"agent": agent, "verdict": verdict, "cost_usd": cost, "ending": "done"}
            session.add_all(Attempt(pull_id="", digest=digest, **facts) for digest in first)
    rig.provider.scripts |= {"cheap": rig.solving, "dear": []}
    rig.configure()

    done = rig.cli("run", "--bundle", folder, "--agent", "tiny:dear", "--agent", "tiny:cheap", "--budget", 9, "--race")

    assert set(rig.provider.answered) == {"cheap"}
    assert rig.cli.json("attempts")[-1]["digest"] == last
    assert "Stopped tiny:dear after 10 tasks" in done.stderr
    assert [line for line in done.stdout.splitlines() if "tiny:dear" in line and "stopped" in line.lower()]
