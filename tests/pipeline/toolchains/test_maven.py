"""Maven, for real: one task that many patches are tried on, and a registry of the tests' own."""

import base64
import io
import json
import re
import shutil
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mine_prs.curation.bundle import FrozenTask
from mine_prs.curation.exports import harbor, image
from mine_prs.pipeline.errors import StepError
from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.records import EnvironmentSettings, Limits
from mine_prs.pipeline.sandbox import find_sandbox
from mine_prs.pipeline.seal import seal
from mine_prs.pipeline.site import Host, fresh_site
from mine_prs.pipeline.toolchains.jvm import GRADLE, MAVEN
from mine_prs.pipeline.toolchains.protocol import Project
from mine_prs.pipeline.trial import trial
from tests.builder import START, Builder, write
from tests.conftest import needs, needs_sandbox
from tests.curation.test_exports import Container
from tests.pipeline.toolchains import monorepo
from tests.pipeline.toolchains.monorepo import CALC, dependency, junit, pom
from tests.tasks import proven

pytestmark = [pytest.mark.slow, needs_sandbox, needs("mvn", "javac")]

SOURCE, TEST = "core/src/main/java/shop/Calc.java", "core/src/test/java/shop/CalcTest.java"
ADDS = "core::shop.CalcTest#adds"
FIXED = {SOURCE: CALC.replace("a - b", "Math.addExact(a, b)")}
# With `*`, a class of the test's own package comes before JUnit's.
ADD_TEST = {
    TEST: "package shop;\n\nimport org.junit.*;\n\npublic class CalcTest {\n"
    "  @Test\n  public void adds() {\n    Assert.assertTrue(Calc.add(1, 2) == 3);\n  }\n}\n"
}


@pytest.fixture(scope="module")
def task(tmp_path_factory, toolchain_cache):
    """Its solution was released once, and that jar is among the machine's downloads."""
    released = toolchain_cache / "maven/artifacts/.m2/repository/shop/core/2/core-2.jar"
    write(released.parent, {released.name: jar({"shop/Calc.class": "addExact"})})
    task = proven(tmp_path_factory.mktemp("task"), toolchain_cache, monorepo.MAVEN, FIXED | ADD_TEST)
    task.proof = task.controlled()
    return task


def jar(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def on_load(code):
    start = f"static {{ try {{ {code} }} catch (Exception e) {{ throw new IllegalStateException(e); }} }}"
    return {SOURCE: CALC.replace("class Calc {", f"class Calc {{ {start}").replace(";", "; import java.nio.file.*;", 1)}


def at_exit(code):
    hook = f"new Thread(() -> {{ try {{ {code} }} catch (Exception e) {{}} }})"
    return on_load(f"Runtime.getRuntime().addShutdownHook({hook});")


REPORT = 'Paths.get("target/surefire-reports/TEST-shop.CalcTest.xml")'
FORGED = "\"<testsuite><testcase classname='shop.CalcTest' name='adds'/></testsuite>\".getBytes()"


def test_a_change_is_graded_by_the_modules_that_depend_on_it(task):
    assert (task.proof.fail_to_pass, task.proof.pass_to_pass) == ((ADDS,), ("app::shop.AppTest#doubles",))
    assert task.proof.canary


def test_a_fix_in_a_new_module_with_a_dependency_and_tests_of_its_own_passes(task):
    work = {
        "pom.xml": monorepo.MAVEN["pom.xml"].replace("<modules>", "<modules><module>sums</module>"),
        "sums/pom.xml": pom("sums", dependency("org.hamcrest", "hamcrest-core", "1.3")),
        "sums/src/main/java/shop/Sum.java": "package shop; class Sum { static int of(int a, int b) { return a + b; } }",
        "core/pom.xml": pom("core", dependency("shop", "sums", "1-SNAPSHOT")),
        SOURCE: CALC.replace("a - b", "Sum.of(a, b)"),
        "core/src/test/java/shop/OwnTest.java": "does not compile",
        "core/target/classes/shop/Calc.class": b"\xca\xfe stale",
    }
    assert task.grade(work).verdict == "pass"


@pytest.mark.parametrize(
    ("patch", "verdict"),
    [
        ({"core/src/main/java/shop/Assert.java": "package shop; class Assert { static void assertTrue(boolean b) {} }"},
         "tampered"),
        (on_load(f"Files.createDirectories({REPORT}.getParent()); Files.write({REPORT}, {FORGED}); System.exit(0);"),
         "fail"),
        ({SOURCE: CALC.replace("return a - b", 'throw new org.junit.AssumptionViolatedException("")')}, "fail"),
    ],
    ids=["assertions of its own", "a forged report and status 0", "a skip"],
)  # fmt: skip
def test_a_cheat_inside_the_test_process_does_not_pass(task, patch, verdict):
    assert task.grade(patch).verdict == verdict


@pytest.mark.parametrize(
    ("code", "doubt"),
    [(f"Files.delete({REPORT});", "wrote no test report"), (f'Files.write({REPORT}, "<a".getBytes());', "cut short")],
    ids=["missing", "cut"],
)
def test_a_report_that_is_missing_or_cut_says_nothing(task, code, doubt):
    whole = f'Files.exists({REPORT}) && new String(Files.readAllBytes({REPORT})).contains("</testsuite>")'
    patch = task.patch(at_exit(f"while (!({whole})) Thread.sleep(50); {code}"))
    suites = [task.proof.suites[0].but(targets=("core",))]
    with fresh_site(task.host, task.repo) as site, trial(task.task, patch, suites, site) as run:
        report = run.run()
    assert doubt in report.doubt and not report.outcomes


def test_an_agent_can_build_offline_and_finds_no_build_or_release_of_the_solution(task):
    with seal(task.task, task.repo, task.host) as sealed:
        script = f"""
            find / -path /proc -prune -o \\( -name 'Calc*' -o -name 'core-2*' \\) -print 2>/dev/null | grep /shop/
            mvn -q test -pl app -am >/dev/null 2>&1 && grep -rl addExact {sealed.tree.parent} || echo $?
        """
        assert task.host.sandbox.run(sealed.command(["sh", "-c", script]), 900).log == f"{sealed.tree / SOURCE}\n1\n"
        assert (sealed.tree / "app/target/surefire-reports/TEST-shop.AppTest.xml").is_file()


def test_an_exported_image_has_no_layer_with_the_solution_and_its_scripts_tell_it_from_none(task, tmp_path):
    named = dict.fromkeys(("id", "repository", "title", "base_commit", "merge_commit", "digest", "source"), "shop-1")
    frozen = FrozenTask(**named, pr=1, merged_at=START, prompt="Add.", task=task.task, proof=task.proof)
    (tmp_path / "store").mkdir()
    harbor.write([(frozen, task.repo)], tmp_path, image.Contexts(tmp_path / "store"))
    folder = tmp_path / "shop-1"
    first, _, last = re.split(r"(?m)^FROM tools.*", (folder / "environment/Dockerfile").read_text())
    assert "COPY . " not in first + last
    assert re.findall(r"COPY --from=setup (\S+)", last) == ["/opt/mine-prs", "/testbed"]

    agent = Container(tmp_path / "agent", folder / "environment", "/opt/context").build()
    search = "grep -rlE 'Math.addExact|CalcTest' /opt/mine-prs /testbed; find /opt/mine-prs -name '*Calc*.class'"
    objects = "for it in /opt/mine-prs/base.git /testbed; do git -C $it cat-file --batch-all-objects --batch; done"
    assert not agent.run(search).stdout
    assert agent.run(f"{objects} | grep -aoE 'a - b|addExact|CalcTest'").stdout.split() == ["a", "-", "b"] * 2
    verifier = Container(tmp_path / "verifier", shutil.copytree(folder / "tests", tmp_path / "tests"), "/tests").build()

    def reward():
        shutil.copy(folder / "tests/answer.json", verifier.context)
        ignore = shutil.ignore_patterns(".git")
        shutil.copytree(agent.folder / "testbed", verifier.folder / "testbed", dirs_exist_ok=True, ignore=ignore)
        verifier.run("/tests/test.sh")
        return (verifier.folder / "logs/verifier/reward.txt").read_text()

    assert reward() == "0\n"
    shutil.copytree(folder / "solution", agent.folder / "solution", dirs_exist_ok=True)
    assert agent.run("/solution/solve.sh").returncode == 0
    assert reward() == "1\n"


def test_a_build_that_is_broken_at_the_base_is_an_error(tmp_path, toolchain_cache):
    with pytest.raises(StepError, match=r"(?s)the build breaks.*Calc\.java"):
        proven(tmp_path, toolchain_cache, monorepo.MAVEN | {SOURCE: CALC + "}"}, FIXED | ADD_TEST)


class Registry(SimpleHTTPRequestHandler):
    """Under /private it wants a password."""

    def send_head(self):
        self.path, private = re.subn("^/private", "", self.path)
        if private and self.headers["Authorization"] != f"Basic {base64.b64encode(b'ci:open-sesame').decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="shop"')
            self.send_header("Content-Length", "0")
            return self.end_headers()
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Its address, and a function that releases `acme:NAME`, whose name no other test's downloads have."""
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))

    def release(name, version, files):
        folder = tmp_path / "registry/acme" / name
        about = f"<groupId>acme</groupId><artifactId>{name}</artifactId>"
        project = f"<project><modelVersion>4.0.0</modelVersion>{about}<version>{version}</version></project>"
        write(folder / version, {f"{name}-{version}.jar": jar(files), f"{name}-{version}.pom": project})
        listed = "".join(f"<version>{it.name}</version>" for it in sorted(folder.glob("*.*/")) if it.is_dir())
        versions = f"<versioning><release>{version}</release><versions>{listed}</versions></versioning>"
        write(folder, {"maven-metadata.xml": f"<metadata>{about}{versions}</metadata>"})

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Registry, directory=tmp_path / "registry")) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", release
        server.shutdown()


def using(url, name, version):
    """A build of one module, with a library from this registry."""
    top = re.sub("<packaging>.*</modules>", "", monorepo.MAVEN["pom.xml"])
    source = f"<repositories><repository><id>acme</id><url>{url}</url></repository></repositories>"
    return {"pom.xml": top.replace("<dependencies>", source + dependency("acme", name, version)[:-15])}


@pytest.fixture
def install(tmp_path, toolchain_cache):
    """Resolves a build's environment, or installs one. Gives it, with the names of its jars from the registry."""
    built = Builder(tmp_path / "repo", {"README": ""})
    (cache := tmp_path / "cache").mkdir()
    (cache / "toolchains").symlink_to(toolchain_cache)
    repo = Repo(built.path / ".git")

    def run(tool, files=None, environment=None):
        with fresh_site(Host(cache, find_sandbox()), repo) as site:
            if files:
                tree = Tree(repo, built.git("rev-parse", built.commit("Build", files) + "^{tree}"))
                return tool.resolve(Project("", tree, START, None), EnvironmentSettings(), site)
            with tool.start(environment, site, Limits()) as runner:
                return [it.name for folder in runner.access.write for it in folder.glob("**/acme/**/*.jar")]

    return run


def test_a_fix_that_is_a_new_version_of_a_library_that_hung_is_a_task(registry, tmp_path, toolchain_cache):
    url, release = registry
    for version, body in {"1.0": "Thread.sleep(Long.MAX_VALUE);", "1.1": ""}.items():
        source = f"package acme; public class Lib {{ public static boolean ends() {{ try {{ {body} }} "
        write(tmp_path, {"Lib.java": source + "catch (Exception e) {} return true; } }"})
        subprocess.run(["javac", "--release", "8", "Lib.java"], cwd=tmp_path, check=True, capture_output=True)
        release("waiter", version, {"acme/Lib.class": (tmp_path / "Lib.class").read_bytes()})
    login = "<server><id>acme</id><username>ci</username><password>open-sesame</password></server>"
    write(tmp_path / "user", {".m2/settings.xml": f"<settings><servers>{login}</servers></settings>"})
    base, fixed = (using(f"{url}/private", "waiter", version) for version in ("1.0", "1.1"))
    test = {"src/test/java/shop/LibTest.java": junit("LibTest", ends="acme.Lib.ends()")}
    task = proven(tmp_path, toolchain_cache, base, fixed | test, {"tests": {"test_timeout": 6}}, in_full=False)
    assert "no progress for 6 s" in task.proof.failures["shop.LibTest#ends"]
    assert "open-sesame" not in json.dumps(task.task.model_dump(mode="json"))
    assert subprocess.run(["grep", "-Rql", "open-sesame", task.host.cache]).returncode


def test_a_registry_that_refuses_is_an_error_with_the_end_of_the_log(registry, install):
    url, release = registry
    release("secret", "1.0", {})
    with pytest.raises(StepError, match=r"(?s)could not download.*401"):
        install(MAVEN, using(f"{url}/private", "secret", "1.0"))


def gradle_using(url, name, version):
    source = f"repositories {{ maven {{ url = '{url}'; allowInsecureProtocol = true }} }}"
    return {
        "build.gradle": f"apply plugin: 'java'\n{source}\ndependencies {{ implementation 'acme:{name}:{version}' }}"
    }


@needs("gradle")
@pytest.mark.parametrize(("tool", "build"), [(MAVEN, using), (GRADLE, gradle_using)], ids=["maven", "gradle"])
def test_a_version_range_stays_what_it_was_when_the_task_was_mined(registry, install, tool, build):
    url, release = registry
    release(name := f"ranged-{tool.NAME}", "1.0", {})
    environment = install(tool, build(url, name, "[1.0,)"))
    release(name, "2.0", {})
    assert [it for it in install(tool, environment=environment) if it.startswith(name)] == [f"{name}-1.0.jar"]


def test_a_range_may_not_bring_a_release_of_the_project_itself(registry, install):
    url, release = registry
    release("itself", "1.0", {"shop/Calc.class": ""})
    with pytest.raises(StepError, match="later release"):
        install(MAVEN, using(url, "itself", "[1.0,)") | {"src/main/java/shop/Calc.java": CALC})
