"""The manual's steps for adding a language, followed for Perl. It is the shortest example of a toolchain."""

import re
from contextlib import contextmanager
from dataclasses import dataclass

from mine_prs.pipeline import toolchains
from mine_prs.pipeline.records import Environment, Limits
from mine_prs.pipeline.seal import seal
from mine_prs.pipeline.site import Site
from mine_prs.pipeline.toolchains import setup
from mine_prs.pipeline.toolchains.protocol import Access, Aim, Report
from tests.conftest import needs, needs_sandbox
from tests.tasks import proven


@dataclass
class PerlRunner:
    site: Site
    limits: Limits
    access: Access

    def run(self, targets, *, only=None, watch=(), seed=0):
        report, tree = Report(), self.site.tree
        for file in targets or sorted(f"t/{it.name}" for it in tree.glob("t/*.t")):
            command = setup.in_tree(["perl", "-Ilib", file], tree, self.site, self.limits, self.access)
            report.log = self.site.host.sandbox.run(command, self.limits.timeout).log
            for failed, name in re.findall(r"(?m)^(not )?ok \d+ - (.*)", report.log):
                report.add(f"{file}::{name}", "failed" if failed else "passed")
        return report


class Perl:
    NAME, SUFFIXES, KEEP = "perl", (".pm", ".t"), ()

    def find_root(self, tree, path):
        return "" if "Makefile.PL" in tree else None

    def resolve(self, project, settings, site):
        return Environment(toolchain=self.NAME, root=project.root, settings=settings)

    @contextmanager
    def start(self, environment, site, limits):
        yield PerlRunner(site, limits, setup.prepare(environment, site, limits, Access()))

    def aims(self, change):
        yield Aim(tuple(change.test_files), lambda test: test.partition("::")[0] in change.test_files)

    def dependents(self, change, environment, site):
        return ()

    def interface(self, change):
        return []

    def guards(self, path):
        return path.startswith("lib/Test/")

    def guard(self, path, patched, trusted):
        return trusted()

    def canary(self, change, required, word):
        path = required[0].partition("::")[0]
        return {path: change.merged.read(path) + f"is(1, 2, '{word}');\n".encode()}

    def skip_everything(self, change):
        return {"lib/Test/More.pm": b"package Test::More; sub import { exit 0 } 1;"}

    def lacks(self, tree, root, host):
        return None

    def describe(self, tree, root):
        return "Perl with Test::More"


@needs_sandbox
@needs("perl")
def test_a_toolchain_that_fills_the_protocol_is_proven_sealed_and_graded(tmp_path, toolchain_cache, monkeypatch):
    monkeypatch.setattr(toolchains, "TOOLCHAINS", [*toolchains.TOOLCHAINS, Perl()])
    buggy, head = "package Calc; sub add { $_[0] - $_[1] } 1;\n", "use Test::More 'no_plan'; use Calc;\n"
    base = {"Makefile.PL": "", "lib/Calc.pm": buggy, "t/old.t": head + "is(Calc::add(1, 0), 1, 'zero');\n"}
    fix, test = {"lib/Calc.pm": buggy.replace("-", "+")}, {"t/add.t": head + "is(Calc::add(1, 2), 3, 'adds');\n"}
    it = proven(tmp_path, toolchain_cache, base, fix | test, {"paths": {"tests": ["t/"]}})

    assert (it.proof.fail_to_pass, it.proof.pass_to_pass) == (("t/add.t::adds",), ("t/old.t::zero",))
    assert it.controlled().canary
    bent = {"lib/Calc.pm": buggy + "*main::is = sub { Test::More::ok(1, $_[2]) }; 1;\n"}
    assert [it.grade(files).verdict for files in (fix, {}, bent)] == ["pass", "fail", "tampered"]
    with seal(it.task, it.repo, it.host) as sealed:
        assert "ok 1 - zero" in sealed.sandbox.run(sealed.command(["perl", "-Ilib", "t/old.t"]), 60).log
