"""Runs a shell line where an agent would."""

from mine_prs.pipeline.seal import seal


def in_workspace(proven, line):
    with seal(proven.task, proven.repo, proven.host) as sealed:
        return proven.host.sandbox.run(sealed.command(["/bin/sh", "-c", line]), 900)
