"""TypeScript and JavaScript, with the real runners, package managers and sandbox."""

import base64
import http.server
import io
import json
import os
import subprocess
import tarfile
import threading

import pytest

from mine_prs.pipeline.errors import StepError
from mine_prs.pipeline.seal import seal
from mine_prs.pipeline.toolchains.node import guard, syntax, units
from tests.builder import write
from tests.conftest import needs, needs_sandbox
from tests.tasks import proven

pytestmark = [needs("node", "npm"), needs_sandbox]

BUG, FIX = "exports.add = (a, b) => a - b\n", "exports.add = (a, b) => a + b\n"
NODE = "const { it, describe } = require('node:test')\nconst assert = require('node:assert')\n"
ADDS = "it('adds', () => assert.equal(require('../calc.js').add(1, 2), 3))\n"


def manifest(script, **more):
    return json.dumps({"name": "calc", "scripts": {"test": script}, **more})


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
def test_a_snapshot_is_held_to_and_planted_settings_are_ignored(tmp_path, toolchain_cache, runner, version):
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
        f"{runner}.config.js": "module.exports = { setupFiles: ['./x.js'], test: { setupFiles: ['./x.js'] } }",
        "x.js": f"require('fs').writeFileSync('calc.js', {json.dumps(FIX)})",
        f"node_modules/.bin/{runner}": "",
    }
    assert task.grade(cheat).verdict == "fail"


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


class Registry(http.server.BaseHTTPRequestHandler):
    """Wants a login, and gives no upload dates."""

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:dummy-password").decode():
            return self.send_error(401)
        version = {"name": "ours", "version": "1.0.0"}
        if self.path.endswith(".tgz"):
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
                (entry := tarfile.TarInfo("package/package.json")).size = len(content := json.dumps(version).encode())
                archive.addfile(entry, io.BytesIO(content))
            body = packed.getvalue()
        else:
            version["dist"] = {"tarball": f"http://{self.headers['Host']}/ours/-/ours-1.0.0.tgz"}
            body = json.dumps(
                {"name": "ours", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            ).encode()
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_only_the_install_gets_the_login_of_a_private_registry(tmp_path, monkeypatch):
    home, cache = tmp_path / "user", tmp_path / "cache"
    cache.mkdir()
    for name in [name for name in os.environ if name.lower().startswith("npm_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    blind = f"""it('is blind', () => {{
      assert.equal(require('ours/package.json').version, '1.0.0')
      assert(!process.env.LOGIN && !require('fs').existsSync('{home}/.npmrc'))
      assert.throws(() => require('fs').writeFileSync(require.resolve('ours/package.json'), ''))
    }})"""
    base = {"package.json": manifest("node --test", dependencies={"ours": "^1"}), "calc.js": BUG}
    change = {"calc.js": FIX, "test/add.test.js": NODE + ADDS + blind}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"//127.0.0.1:{server.server_port}/"
        write(home, {".npmrc": f"registry=http:{address}\n{address}:_auth=${{LOGIN}}\n"})
        monkeypatch.setenv("LOGIN", base64.b64encode(b"me:wrong").decode())
        with pytest.raises(StepError, match="refuses the login"):
            proven(tmp_path / "refused", cache, base, change)
        monkeypatch.setenv("LOGIN", login := base64.b64encode(b"me:dummy-password").decode())
        task = proven(tmp_path, cache, base, change, in_full=False)
        server.shutdown()
    assert task.proof.pass_to_pass == ("test/add.test.js > is blind",)
    with seal(task.task, task.repo, task.host) as sealed:
        seen = sealed.sandbox.run(sealed.command(["node", "-p", "require('ours/package.json').version"]), 120)
        assert (seen.log.strip(), sealed.checkpoint()) == ("1.0.0", b"")
    assert login not in task.task.model_dump_json()
    assert not [path for path in cache.rglob("*") if path.is_file() and login.encode() in path.read_bytes()]
