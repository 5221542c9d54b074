from mine_prs.pipeline.git import Repo
from mine_prs.pipeline.records import PullRequest
from mine_prs.pipeline.vet.regressions import regressions

BLAMING = (
    "Fix regression introduced in 8.4.0 by #{n} and properly fix #9001",
    'Revert "Change it (#{n})"',
    "Undo it\n\nReverts owner/calc#{n}",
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
    messages, pulls = {}, []
    for number, message in enumerate((*BLAMING, *INNOCENT), 101):
        base = repo.commit(f"Too early: reverts #{number}")
        merge = repo.squash(number, {"calc.py": f"x = {number}\n"}, "Change it")
        pulls.append(PullRequest(number=number, base=base, merge=merge, merged_at=repo.now, title="", author=""))
        repo.commit(message.format(n=number, hash=merge, short=merge[:12]))
        messages[merge] = message
    reader = Repo(repo.path / ".git")
    assert [messages[merge] for merge in regressions(reader, "HEAD", pulls)] == list(BLAMING)
