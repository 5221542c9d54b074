"""A proven task with no home and no command line, for tests that try many patches on it."""

from dataclasses import dataclass
from pathlib import Path

from mine_prs.pipeline.build import Built, Order, build, prove_in_full
from mine_prs.pipeline.controls import with_controls
from mine_prs.pipeline.git import ABSENT, SYMLINK, Entry, Repo
from mine_prs.pipeline.grade import grade
from mine_prs.pipeline.records import Proof, Task
from mine_prs.pipeline.sandbox import find_sandbox
from mine_prs.pipeline.settings import Settings
from mine_prs.pipeline.site import Host, kept_site
from tests.builder import Builder, Link


@dataclass
class Proven:
    task: Task
    proof: Proof
    repo: Repo
    host: Host
    mined: Path

    def patch(self, files):
        entries = {
            path: Entry(ABSENT, self.task.base)
            if content is None
            else Entry(
                SYMLINK if isinstance(content, Link) else "100644",
                self.repo.store(content if isinstance(content, bytes) else content.encode()),
            )
            for path, content in files.items()
        }
        return self.repo.diff(self.task.base, self.repo.overlay(self.task.base, entries))

    def grade(self, files):
        return grade(self.task, self.proof, self.patch(files).encode(), self.repo, self.host)

    def controlled(self):
        with kept_site(self.host, self.repo) as site:
            return with_controls(self.task, self.proof, site)


def proven(folder, toolchain_cache, base, change, settings=None, in_full=True):
    mined = Builder(folder / "mined", base)
    mined.squash(1, change)
    trees = [mined.git("rev-parse", f"{commit}^{{tree}}") for commit in ("HEAD~", "HEAD")]
    (folder / "home/cache").mkdir(parents=True)
    (folder / "home/cache/toolchains").symlink_to(toolchain_cache)
    host, repo = Host(folder / "home/cache", find_sandbox()), Repo.create(folder / "home/vaults/one.git")
    repo.take(Repo(mined.path / ".git"), trees)
    with kept_site(host, repo) as site:
        built = build(Order(*trees, mined.now, None), Settings.model_validate(settings or {}), site)
        assert isinstance(built, Built), built
        proof = prove_in_full(built.task, built.proof, site) if in_full else built.proof
    assert isinstance(proof, Proof), proof
    return Proven(built.task, proof, repo, host, mined.path)
