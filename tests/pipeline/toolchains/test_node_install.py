"""Installing from a company's registry, and what of that reaches a trial, an agent or an exported image."""

import json
import subprocess

import pytest

from mine_prs.pipeline.errors import StepError
from mine_prs.pipeline.seal import seal
from tests.builder import Builder, write
from tests.conftest import needs, needs_sandbox
from tests.curation.test_exports import Container
from tests.pipeline.toolchains.npm_registry import (
    PASSWORD,
    PROXY_PASSWORD,
    Proxy,
    Registry,
    basic,
    make_certificate,
    new_user,
    serving,
)
from tests.pipeline.toolchains.test_node import ADDS, BUG, FIX, NODE, manifest
from tests.tasks import proven

pytestmark = [needs("node", "npm"), needs_sandbox, pytest.mark.slow]

OURS = {"name": "ours", "version": "1.0.0"}
BASE = {"package.json": manifest("node --test", version="1.0.0", dependencies={"ours": "^1"}), "calc.js": BUG}
CHANGE = {"calc.js": FIX, "test/add.test.js": NODE + ADDS}


@pytest.fixture
def cache(tmp_path):
    (folder := tmp_path / "cache").mkdir()
    return folder


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with serving(Registry, releases=[OURS]) as server:
        write(new_user(tmp_path / "user", monkeypatch), {".npmrc": f"registry={server.url}\n"})
        yield server


@needs("openssl")
def test_only_the_install_gets_the_login_the_proxy_and_the_certificate(tmp_path, cache, monkeypatch):
    home = new_user(tmp_path / "user", monkeypatch)
    certificate = make_certificate(home / "company/ca.pem")
    blind = f"""it('is blind', () => {{
      assert.equal(require('ours/package.json').version, '1.0.0')
      assert.deepEqual(Object.keys(process.env).filter((it) => /LOGIN|proxy/i.test(it)), [])
      assert.deepEqual(['{home}', process.env.HOME + '/.npmrc'].filter(require('fs').existsSync), [])
      assert.throws(() => require('fs').writeFileSync(require.resolve('ours/package.json'), ''))
    }})"""
    change = CHANGE | {"test/add.test.js": NODE + ADDS + blind}
    with (
        serving(Registry, certificate, releases=[OURS], login=basic(PASSWORD)) as server,
        serving(Proxy, port=server.server_port) as proxy,
    ):
        login = f"{server.url.removeprefix('https:')}:_auth=${{LOGIN}}"
        write(home, {".npmrc": f"registry={server.url}\n{login}\ncafile=~/company/ca.pem\nfetch-retries=0\n"})
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", f"//me:{PROXY_PASSWORD}@"))
        monkeypatch.setenv("LOGIN", basic("wrong"))
        with pytest.raises(StepError, match=r"(?s)refuses the login.*401") as refusal:
            proven(tmp_path / "refused", cache, BASE, change)
        monkeypatch.setenv("LOGIN", basic(PASSWORD))
        task = proven(tmp_path, cache, BASE, change, in_full=False)
    assert proxy.used and task.proof.pass_to_pass == ("test/add.test.js > is blind",)
    with seal(task.task, task.repo, task.host) as sealed:
        seen = sealed.sandbox.run(sealed.command(["node", "-p", "require('ours/package.json').version"]), 120)
        assert (seen.log.strip(), sealed.checkpoint()) == ("1.0.0", b"")
    kept = [path.read_bytes() for top in (cache, task.host.cache) for path in top.rglob("*") if path.is_file()]
    kept += [task.task.model_dump_json().encode(), str(refusal.value).encode()]
    secrets = (PASSWORD, PROXY_PASSWORD, *map(basic, (PASSWORD, PROXY_PASSWORD, "wrong")))
    assert not [it for it in secrets if any(it.encode() in content for content in kept)]


def test_a_lock_that_is_out_of_date_keeps_its_versions_and_gains_the_rest(tmp_path, cache, registry):
    write(made := tmp_path / "made", BASE)
    subprocess.run(["npm", "install", "--package-lock-only", "--no-audit"], cwd=made, check=True)
    registry.releases += [OURS | {"version": "1.1.0"}, {"name": "more", "version": "2.0.0"}]
    check = (
        "assert.deepEqual(['ours', 'more'].map((it) => require(it + '/package.json').version), ['1.0.0', '2.0.0'])\n"
    )
    change = {
        "calc.js": FIX,
        "package.json": manifest("node --test", version="1.0.0", dependencies={"ours": "^1", "more": "^2"}),
        "test/add.test.js": NODE + check + ADDS,
    }
    base = BASE | {"package-lock.json": (made / "package-lock.json").read_bytes()}
    task = proven(tmp_path, cache, base, change, in_full=False)
    assert task.task.environments[0].origin == "package-lock.json, brought up to date"
    assert task.proof.fail_to_pass == ("test/add.test.js > adds",)


def test_a_dependency_whose_install_script_fails_is_installed_without(tmp_path, cache, registry):
    registry.releases = [OURS | {"scripts": {"install": "exit 1"}}]
    base = BASE | {"package.json": manifest("node --test", dependencies={"ours": "^1"}, allowScripts={"ours": True})}
    task = proven(tmp_path, cache, base, CHANGE, in_full=False)
    assert task.task.environments[0].origin.endswith("without install scripts, of which one failed")


def test_a_package_manager_that_needs_a_newer_node_is_named_as_the_cause(tmp_path, cache, registry):
    registry.releases += [{"name": "pnpm", "version": "99.0.0", "engines": {"node": "^990.1 || >=992"}}]
    base = BASE | {"package.json": manifest("node --test", packageManager="pnpm@99.0.0"), "pnpm-lock.yaml": ""}
    with pytest.raises(StepError, match=r"pnpm 99\.0\.0 needs Node\.js 990, and this is"):
        proven(tmp_path, cache, base, CHANGE, in_full=False)


def test_a_later_release_of_the_project_among_its_dependencies_is_refused_unless_it_is_dated(tmp_path, cache, registry):
    registry.releases = [OURS | {"dependencies": {"calc": "^1"}}, {"name": "calc", "version": "1.0.1"}]
    with pytest.raises(StepError, match=r"(?s)later release of the project.*calc@1\.0\.1"):
        proven(tmp_path / "undated", cache, BASE, CHANGE, in_full=False)
    registry.times = dict.fromkeys(("1.0.0", "1.0.1"), "2020-01-01T00:00:00.000Z")
    (other := tmp_path / "other").mkdir()
    assert proven(tmp_path, other, BASE, CHANGE, in_full=False).proof.fail_to_pass == ("test/add.test.js > adds",)


def test_an_exported_task_that_adds_a_dependency_is_set_up_and_graded_with_no_sandbox(tmp_path, cli):
    repo = Builder(tmp_path / "calc", {"package.json": manifest("node --test"), "calc.js": BUG})
    fix = {"calc.js": FIX + "require('ours/package.json')\n", "package.json": BASE["package.json"]}
    repo.squash(1, CHANGE | fix)
    with serving(Registry, releases=[OURS]) as server:
        cli.env = {"npm_config_registry": server.url}
        cli.mine(repo)
        cli("approve", "1")
        cli("freeze", "v1")
        cli("export", "v1", "--format", "swebench", "--out", tmp_path / "out")
        box = Container(tmp_path / "box", tmp_path / "out/images/calc-1", "/opt/context")
        # In a container bubblewrap is there, but may not make namespaces.
        barred = "mkdir /tmp/bin; ln -s /bin/false /tmp/bin/bwrap; export PATH=/tmp/bin:$PATH"
        built = box.run(f"{barred} npm_config_registry={server.url}; sh /opt/context/setup.sh", building=True)
    assert built.returncode == 0, built.stdout
    assert b"a + b" not in (box.context / "base.json").read_bytes()
    write(box.folder, {"tmp/eval.sh": json.loads((tmp_path / "out/dataset.jsonl").read_text())["eval_script"].encode()})
    assert box.run("""cd /testbed && node -p 'require("ours/package.json").version'""").stdout == "1.0.0\n"
    # What an agent does to its packages stays in its workspace.
    box.run("echo broken >/testbed/node_modules/ours/package.json")
    for verdict, files in {"fail": {}, "pass": fix}.items():
        write(box.folder / "testbed", files)
        assert f'"verdict": "{verdict}"' in box.run("PATH=/tmp/bin:$PATH bash /tmp/eval.sh").stdout
