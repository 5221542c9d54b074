from mine_prs.pipeline.git import Repo
from mine_prs.pipeline.sources import history
from mine_prs.pipeline.vet.regressions import regressions
from tests.builder import START

BLAMING = (
    "Fix regression introduced in 8.4.0 by #{n} and properly fix #9001",
    'Revert "Change it (#{n})"',
    "Undo\n\nThis reverts commit {hash}.",
    "Mend totals\n\nThey were broken by https://example.com/o/r/pull/{n}",
    "Mend totals\n\n#{n} broke them",
    'Mend totals\n\nFixes: {short} ("Change it")',
)
INNOCENT = (
    "Refine tests introduced in {hash} for #{n}",
    "Add a regression test for #{n}",
    "Fix a regression (#9002)\n\nFollow-up to #{n}",
    "Fix regression introduced by #{n}0",
    'Revert "Revert "Change it (#{n})""',
)


def test_only_a_later_commit_that_reverts_or_blames_a_change_counts(repo):
    merges = {}
    for number, message in enumerate((*BLAMING, *INNOCENT), 101):
        repo.commit(f"Too early: reverts #{number}")
        merge = repo.squash(number, {"calc.py": f"x = {number}\n"}, "Change it")
        repo.commit(message.format(n=number, hash=merge, short=merge[:12]))
        merges[merge] = message
    reader = Repo(repo.path / ".git")
    pulls = [
        it
        for it in history.pull_requests(reader, repo.git("rev-parse", "HEAD"), history.Window(START))
        if it.merge in merges
    ]
    assert len(pulls) == len(merges)
    assert [merges[merge] for merge in regressions(reader, "HEAD", pulls)] == list(BLAMING)
