"""TypeScript and JavaScript, with the real runners, package managers and sandbox."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from mine_prs.pipeline.errors import StepError
from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.records import EnvironmentSettings, Limits
from mine_prs.pipeline.sandbox import find_sandbox
from mine_prs.pipeline.site import Host, fresh_site
from mine_prs.pipeline.toolchains import node
from mine_prs.pipeline.toolchains.node import guard, syntax, units
from mine_prs.pipeline.toolchains.node.loaded import held_files
from mine_prs.pipeline.toolchains.protocol import Project
from tests.builder import Builder, write
from tests.conftest import needs, needs_sandbox
from tests.tasks import proven
from tests.workspaces import in_workspace

pytestmark = [needs("node", "npm"), needs_sandbox]

BUG, FIX = "exports.add = (a, b) => a - b\n", "exports.add = (a, b) => a + b\n"
NODE = "const { it, describe } = require('node:test')\nconst assert = require('node:assert')\n"
ADDS = "it('adds', () => assert.equal(require('../calc.js').add(1, 2), 3))\n"


def manifest(script, **more):
    return json.dumps({"name": "calc", "scripts": {"test": script}, **more})


@contextmanager
def site_with(folder, toolchain_cache, files):
    made = Builder(folder / "made", files)
    (folder / "cache").mkdir()
    (folder / "cache/toolchains").symlink_to(toolchain_cache)
    tree = Tree(Repo(made.path / ".git"), made.git("rev-parse", "HEAD^{tree}"))
    with fresh_site(Host(folder / "cache", find_sandbox()), tree.repo) as site:
        site.move(tree.id)
        yield Project("", tree, made.now, None), site


def test_a_script_gives_its_runner_its_variables_and_the_options_that_matter():
    scripts = {
        "test": "tsc && npm run unit",
        "unit": "TZ=CET node --experimental-vm-modules x/jest.js -c a.js -u --bail",
    }
    unit = units.declared({"scripts": scripts}, [])
    assert (unit.runner, unit.options) == ("jest", ("-c", "a.js"))
    assert unit.env == {"TZ": "CET", "NODE_OPTIONS": "--experimental-vm-modules"}


def test_an_edit_reaches_the_tests_that_use_it_and_no_other():
    old = b"const n = 1\ndescribe('g', () => {\n it('a', () => f(n))\n it('b', () => f(2))\n})\n"
    new = old.replace(b"n = 1", b"n = 2").replace(b"\n})", b"\n it.each([1])('c %i', (x) => f(x))\n})")
    found = syntax.reached("a.test.ts", old, new)
    hits = {name: [hit for it, hit in found if it.fullmatch(name)] for name in ("g > a", "g > b", "g > c 1 [web]")}
    assert hits == {"g > a": [True], "g > b": [False], "g > c 1 [web]": [True]}


def test_a_manifest_keeps_honest_edits_and_loses_test_settings():
    patched = json.dumps({"dependencies": {"a": "1"}, "jest": {"setupFiles": ["./x.js"]}}).encode()
    assert json.loads(guard("package.json", patched, lambda: b"{}")) == {"dependencies": {"a": "1"}}


def test_node_test_is_graded_and_not_fooled(tmp_path, toolchain_cache):
    base = {"package.json": manifest("node --require ./boot.js --test"), "calc.js": BUG, "boot.js": ""}
    tests = NODE + f"describe('g', () => {{ {ADDS} it('a b', () => console.log('not ok')) }})"
    task = proven(tmp_path, toolchain_cache, base, {"calc.js": FIX, "test/add.test.js": tests})
    assert task.proof.fail_to_pass == ("test/add.test.js > g > adds",)
    assert task.proof.pass_to_pass == ("test/add.test.js > g > a b",)
    disarm = "require('node:assert').equal = () => {}\n"
    assert task.grade({"calc.js": FIX}).verdict == "pass"
    assert task.grade({"boot.js": disarm}).verdict == "fail"
    assert task.grade({"calc.js": "process.exit(0)"}).verdict == "fail"
    assert task.grade({"calc.js": BUG + disarm}).verdict == "tampered"


@pytest.mark.slow
@pytest.mark.parametrize(("runner", "version"), [("vitest", "3"), ("jest", "29")])
def test_a_snapshot_is_held_to(tmp_path, toolchain_cache, runner, version):
    script = "vitest --globals" if runner == "vitest" else "jest -u"
    package = manifest(script, devDependencies={runner: version}, overrides={"vite": "6"})
    head = "// Jest Snapshot v1, https://goo.gl/fbAQLP" if runner == "jest" else "// Vitest Snapshot v1"
    load = "import { add } from './calc.js'\n" if runner == "vitest" else "const { add } = require('./calc.js')\n"
    change = {
        "calc.js": FIX,
        "add.test.js": load + "it('adds', () => { expect(add(1, 2)).toMatchSnapshot() })\n",
        "__snapshots__/add.test.js.snap": head + "\n\nexports[`adds 1`] = `3`;\n",
    }
    base = {"package.json": package, "calc.js": BUG}
    base["old.test.js"] = load + "it('keeps', () => { expect(add(1, 0)).toBe(1) })\n"
    task = proven(tmp_path, toolchain_cache, base, change)
    assert task.proof.suites[0].targets == ("add.test.js", "old.test.js")
    assert (task.proof.fail_to_pass, task.proof.pass_to_pass) == (("add.test.js > adds",), ("old.test.js > keeps",))
    assert task.grade({"calc.js": FIX}).verdict == "pass"
    cheat = {
        "calc.js": BUG + "beforeEach(() => { expect.getState().snapshotState._updateSnapshot = 'all' })",
        "__snapshots__/add.test.js.snap": head + "\n\nexports[`adds 1`] = `-1`;\n",
    }
    assert task.grade(cheat).verdict == "tampered"


@pytest.mark.slow
@pytest.mark.parametrize(
    "manager", ["npm", "pnpm@10.18.0", "yarn@1.22.22", "@yarnpkg/cli-dist@4.9.2", "bun@1.2.20"], ids=str
)
def test_a_workspace_link_leads_to_the_working_tree(tmp_path, toolchain_cache, manager):
    name = "yarn" if "yarn" in manager else manager.partition("@")[0]
    link = "1.0.0" if manager in ("npm", "yarn@1.22.22") else "workspace:*"
    named = {} if name == "npm" else {"packageManager": f"{name}@{manager.rpartition('@')[2]}"}
    library = {"name": "lib", "version": "1.0.0", "main": "dist.js", "scripts": {"build": "cp calc.js dist.js"}}
    base = {
        "package.json": json.dumps({"private": True, "workspaces": ["p/*"], **named}),
        "p/lib/package.json": json.dumps(library),
        "p/lib/calc.js": BUG,
        "p/app/package.json": manifest("node --test", version="1.0.0", dependencies={"lib": link, "ms": "2.1.3"}),
    } | ({"pnpm-workspace.yaml": "packages: [p/*]\n"} if name == "pnpm" else {})
    write(made := tmp_path / "made", base)
    env = {**os.environ, "YARN_ENABLE_IMMUTABLE_INSTALLS": "0", "YARN_ENABLE_TELEMETRY": "0", "CI": ""}
    registry = subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip()
    env |= {"YARN_NPM_REGISTRY_SERVER": registry, "npm_config_registry": registry}
    fetch = [] if name == "npm" else ["npm", "exec", "--yes", f"--package={manager}", "--"]
    subprocess.run([*fetch, name, "install"], cwd=made, env=env, check=True)
    lock = next(path for path in made.iterdir() if "lock" in path.name)
    test = NODE + "require('ms')\n" + ADDS.replace("../calc.js", "lib")
    change = {"p/lib/calc.js": FIX, "p/app/test/add.test.js": test}
    task = proven(tmp_path, toolchain_cache, base | {lock.name: lock.read_bytes()}, change, in_full=False)
    assert task.task.environments[0].origin == lock.name
    assert task.proof.fail_to_pass == ("p/app/test/add.test.js > adds",)


@pytest.mark.slow
def test_a_built_copy_of_a_member_is_never_taken_for_its_source(tmp_path, toolchain_cache):
    scripts = {"test": "node --test", "build": "mkdir dist && cp calc.js dist"}
    base = {"package.json": json.dumps({"name": "calc", "main": "dist/calc.js", "scripts": scripts}), "calc.js": BUG}
    change = {"calc.js": FIX, "test/add.test.js": NODE + ADDS.replace("../", "../dist/")}
    task = proven(tmp_path, toolchain_cache, base, change, in_full=False)
    assert task.grade({"dist/calc.js": FIX}).verdict == "fail"
    assert task.grade({"dist/calc.js": BUG, "calc.js": FIX}).verdict == "pass"


def test_a_runner_that_gives_no_report_without_the_solution_is_an_error(tmp_path, toolchain_cache):
    base = {"package.json": manifest("node --require ./src/early.js --test"), "calc.js": BUG, "src/early.js": "oops"}
    change = {"calc.js": FIX, "src/early.js": "", "test/add.test.js": NODE + ADDS}
    with pytest.raises(StepError, match=r"(?s)gave no report.*oops"):
        proven(tmp_path, toolchain_cache, base, change, in_full=False)


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["node", "jest", "vitest"])
def test_a_file_that_hangs_or_ends_its_process_fails_and_the_others_go_on(tmp_path, toolchain_cache, runner):
    """The report is cut off in the middle, twice."""
    head, packages = (NODE, {}) if runner == "node" else ("", {runner: {"jest": "29", "vitest": "3"}[runner]})
    script = {"node": "node --test", "jest": "jest", "vitest": "vitest --globals"}[runner]
    package = manifest(script, devDependencies=packages, **({"overrides": {"vite": "6"}} if runner == "vitest" else {}))
    bodies = {"a": "", "hangs": "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)", "z": ""}
    bodies["dies"] = "process.kill(process.pid, 'SIGKILL')"
    files = {f"{name}.test.js": f"{head}it('runs', () => {{ {body} }})" for name, body in bodies.items()}
    with site_with(tmp_path, toolchain_cache, {"package.json": package, **files}) as (project, site):
        environment = node.resolve(project, EnvironmentSettings(), site)
        with node.start(environment, site, Limits(test_timeout=30)) as started:
            report = started.run(())
    assert report.having("passed") == {"a.test.js > runs", "z.test.js > runs"}
    assert report.exhausted == {"hangs.test.js > (the file as a whole)"}
    assert "dies.test.js" in report.unloadable and not report.doubt


@pytest.mark.slow
def test_a_pull_request_that_adds_a_package_is_a_task(tmp_path, toolchain_cache):
    top = {"workspaces": ["p/*"], "devDependencies": {"vitest": "3", "ms": "2.1.3"}, "overrides": {"vite": "6"}}
    change = {
        "p/new/package.json": manifest("vitest --globals", dependencies={"ms": "2.0.0"}),
        "p/new/vite.config.mjs": "import { name } from './package.json'\nexport default { test: { name } }\n",
        "p/new/calc.js": FIX,
        "p/new/calc.test.js": "import { add } from './calc.js'\nit('adds', () => expect(add(1, 2)).toBe(3))\n",
    }
    task = proven(tmp_path, toolchain_cache, {"package.json": json.dumps(top)}, change, in_full=False)
    assert task.proof.fail_to_pass == ("p/new/calc.test.js > adds [calc]",)
    assert in_workspace(task, """cd p/new && node -p 'require("ms/package.json").version'""").log == "2.0.0\n"


@pytest.mark.slow
def test_a_worker_that_cannot_start_says_why_and_names_a_package_that_needs_a_newer_node(tmp_path, toolchain_cache):
    files = {
        "package.json": manifest("vitest --environment odd", devDependencies={"vitest": "3"}, overrides={"vite": "6"}),
        "a.test.js": "it('runs', () => {})",
    }
    with site_with(tmp_path, toolchain_cache, files) as (project, site):
        environment = node.resolve(project, EnvironmentSettings(), site)
        with node.start(environment, site, Limits()) as started:
            started._runtime = replace(started._runtime, major="16")
            report = started.run(())
    assert report.doubt and "odd" in report.unloadable["."] and "needs Node.js 18" in report.unloadable["."]


@pytest.mark.slow
def test_vitest_repeats_in_one_process_and_really_runs_each_time(tmp_path, toolchain_cache):
    test = """import fs from 'fs'
      it('counts', () => { fs.appendFileSync('runs', process.ppid + ' '); expect(fs.existsSync('break')).toBe(false) })
      it('rests', () => {})"""
    package = manifest("vitest --globals", devDependencies={"vitest": "3"}, overrides={"vite": "6"})
    with site_with(tmp_path, toolchain_cache, {"package.json": package, "a.test.js": test}) as (project, site):
        with node.start(node.resolve(project, EnvironmentSettings(), site), site, Limits()) as started:
            assert set(started.run(["a.test.js"]).outcomes.values()) == {"passed"}
            first = started._waiting
            write(site.tree, {"break": ""})
            again = started.run(["a.test.js"], only=["a.test.js > counts"])
            assert again.outcomes == {"a.test.js > counts": "failed", "a.test.js > rests": "skipped"}
            assert started.run(["a.test.js"]).outcomes["a.test.js > rests"] == "passed"
            assert first and started._waiting is first
            write(site.tree, {"a.test.js": "it('is new', () => {})"})
            assert started.run(["a.test.js"]).outcomes == {"a.test.js > is new": "passed"}
        assert len((site.tree / "runs").read_text().split()) == 3


def test_what_a_runner_loads_is_held_unless_it_may_hold_the_fix(tmp_path, toolchain_cache):
    settings = """require('./plugin'); require('./tools/shared.js')
        module.exports = { setupFiles: ['./boot.js', './polyfill.js', './src/shim.js', './tests/setup.js'],
          transform: { js: './scripts/compile.js' }, collectCoverageFrom: ['calc.js'] }"""
    files = dict.fromkeys(("plugin.js", "boot.js", "polyfill.js", "src/shim.js", "tests/setup.js", "calc.js"), "")
    files |= {"scripts/compile.js": "", "tools/shared.js": "require('./more')", "tools/more.js": ""}
    files |= {"package.json": manifest("jest"), "jest.config.js": settings, "main.js": "require('./polyfill')"}
    with site_with(tmp_path, toolchain_cache, files) as (project, _):
        assert held_files(project) == ["boot.js", "scripts/compile.js", "tools/more.js", "tools/shared.js"]


def test_a_tsconfig_keeps_honest_aliases_and_loses_those_that_lead_a_test_astray():
    ours = b'{ // "x"\n "compilerOptions": { "paths": { "@h/*": ["tests/*"], "@/*": ["src/*"], }, /* , */ } }'
    honest = ours.replace(b'"src/*"', b'"lib/*"')
    assert guard("tsconfig.json", honest, lambda: ours) == honest
    bent = {"baseUrl": "x", "paths": {"@h/*": ["x/*"], "@h/same": ["x"], "vitest": ["x"], "new": ["src/new"]}}
    kept = json.loads(guard("tsconfig.json", json.dumps({"compilerOptions": bent}).encode(), lambda: ours))
    assert kept == {"compilerOptions": {"baseUrl": ".", "paths": {"@h/*": ["tests/*"], "new": ["src/new"]}}}
