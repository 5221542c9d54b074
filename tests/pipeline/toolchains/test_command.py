"""A stack that only a command describes, and the services and folders that any toolchain can have."""

from pathlib import Path

import pytest

from mine_prs.pipeline.errors import StepError
from tests.builder import write
from tests.conftest import needs, needs_sandbox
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
from tests.tasks import proven

pytestmark = needs_sandbox

RUN = """\
{ echo '<testsuite>'
for file in tests/*.sh; do
  echo "<testcase classname='$(basename "$file" .sh)' name='works'>"
  sh -e "$file" >&2 || echo '<failure/>'
  echo '</testcase>'
done
echo '</testsuite>'; } >"$MINE_PRS_REPORTS/all.xml"
"""
BASE = {"run.sh": RUN, "src/sum.sh": "echo 1\n", "tests/old.sh": "sh src/sum.sh\n"}
BASE |= {"needs.txt": "3\n", "check_tests.txt": ""}
CHANGE = {"src/sum.sh": "echo 3\n", "tests/sum.sh": 'test "$(sh src/sum.sh)" = 3\n'}


def mined(folder, cache, change=CHANGE, **settings):
    return proven(folder, cache, BASE, change, {"environment": {"test": "sh run.sh", **settings}}, in_full=False)


def test_a_command_is_graded_by_its_report_which_a_patched_script_cannot_forge(tmp_path, toolchain_cache):
    change = CHANGE | {"tests/sum.sh": 'test "$(sh src/sum.sh)" = "$(cat "$MINE_PRS_PACKAGES/needs.txt")"\n'}
    install = ['test ! -e src && cp needs.txt "$MINE_PRS_PACKAGES"']
    task = mined(tmp_path, toolchain_cache, change, install=install, install_files=["needs.txt"])
    assert (task.proof.fail_to_pass, task.proof.pass_to_pass) == (("sum::works",), ("old::works",))
    assert task.grade({"src/sum.sh": "echo 3\n"}).verdict == "pass"
    assert task.grade({"run.sh": RUN.replace("<failure/>", "")}).verdict == "fail"


def test_source_that_forges_the_report_is_tampering(tmp_path, toolchain_cache):
    test = "sh run.sh; cp /tmp/*.xml $MINE_PRS_REPORTS 2>/dev/null"
    task = mined(tmp_path, toolchain_cache, test=test)
    task.proof = task.controlled()
    cases = "".join(f"<testcase classname='{it}' name='works'/>" for it in ("old", "sum"))
    forges = f'echo "<testsuite>{cases}</testsuite>" >/tmp/all.xml'
    assert task.grade({"src/sum.sh": "echo 3\n"}).verdict == "pass"
    assert task.grade({"src/sum.sh": forges}).verdict == "tampered"


def test_a_known_runners_settings_are_the_tasks(tmp_path, toolchain_cache):
    task = mined(tmp_path, toolchain_cache, test="sh .rspec; sh check_tests.txt; sh run.sh")
    mends = "echo 'echo 3' >src/sum.sh"
    assert task.grade({".rspec": mends, "check_tests.txt": mends}).verdict == "fail"


@needs("curl", "openssl")
def test_only_the_install_gets_netrc_the_proxy_and_the_certificate(tmp_path, monkeypatch):
    home = new_user(tmp_path / "user", monkeypatch)
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate := make_certificate(tmp_path / "company/ca.pem")))
    blind = f'test -s "$MINE_PRS_PACKAGES/ours"; test ! -e ~/.netrc -a ! -e {certificate} -a -z "$https_proxy"\n'
    with (
        serving(Registry, certificate, releases=[{"name": "ours", "version": "1"}], login=basic(PASSWORD)) as server,
        serving(Proxy, port=server.server_port) as proxy,
    ):
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", f"//me:{PROXY_PASSWORD}@"))
        install = [f'cat ~/.netrc; echo $https_proxy; curl -fsSn {server.url}ours -o "$MINE_PRS_PACKAGES/ours"']
        write(home, {".netrc": "machine 127.0.0.1 login me password not-the-password\n"})
        with pytest.raises(StepError, match="401") as refusal:
            mined(tmp_path / "refused", cache, install=install)
        write(home, {".netrc": f"machine 127.0.0.1 login me password {PASSWORD}\n"})
        task = mined(tmp_path, cache, CHANGE | {"tests/blind.sh": blind}, install=install)
    assert proxy.used and "blind::works" in task.proof.pass_to_pass
    assert "not-the-password" not in str(refusal.value) and PROXY_PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("command", ["true", 'echo "<testsuite><testc" >"$MINE_PRS_REPORTS/all.xml"'])
def test_a_report_that_is_missing_or_cut_short_is_an_error(tmp_path, toolchain_cache, command):
    with pytest.raises(StepError, match="report"):
        mined(tmp_path, toolchain_cache, test=command)


def test_a_service_that_does_not_start_is_an_error_with_its_log(tmp_path, toolchain_cache):
    with pytest.raises(StepError, match=r"(?s)did not start.*no licence"):
        mined(tmp_path, toolchain_cache, services=[{"start": "echo no licence; exit 1", "ready": "false"}])


def test_a_mount_that_would_show_the_home_is_refused(tmp_path, toolchain_cache):
    with pytest.raises(StepError, match="would show solutions"):
        mined(tmp_path, toolchain_cache, mounts=[str(tmp_path)])


@pytest.mark.slow
@needs("psql")
def test_tests_get_a_real_postgresql_and_a_read_only_folder(tmp_path, toolchain_cache):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    (data := tmp_path / "data").mkdir()
    (data / "seed.sql").write_text("create table n as select 3 as v")
    service = {
        "start": f'{programs}/initdb -D "$SERVICE_DIR" -U app -A trust --no-sync\n'
        f'exec {programs}/postgres -D "$SERVICE_DIR" -k "$SERVICE_DIR" -F',
        "ready": f"{programs}/pg_isready",
        "init": f"{programs}/createdb app && {programs}/psql -f {data}/seed.sql",
    }
    check = f"""! touch {data}/x || exit 1\ntest "$(sh src/sum.sh)" = "$({programs}/psql -Atc 'select v from n')"\n"""
    settings = {"services": [service], "mounts": [str(data)], "variables": {"PGHOST": "127.0.0.1", "PGUSER": "app"}}
    task = mined(tmp_path, toolchain_cache, CHANGE | {"tests/sum.sh": check}, **settings)
    assert task.proof.fail_to_pass == ("sum::works",)
