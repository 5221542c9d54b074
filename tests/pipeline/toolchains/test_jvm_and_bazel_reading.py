"""What the JVM and Bazel toolchains, and the monorepo logic, conclude from files alone."""

import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.pipeline import toolchains
from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.layout import Layout
from mine_prs.pipeline.records import PathSettings
from mine_prs.pipeline.toolchains import bazel, monorepo
from mine_prs.pipeline.toolchains.jvm import GRADLE, MAVEN, SBT, artifacts, poms
from mine_prs.pipeline.toolchains.jvm.modules import Modules
from mine_prs.pipeline.toolchains.protocol import Change
from tests.builder import Builder
from tests.pipeline.toolchains import monorepo as sample
from tests.pipeline.toolchains.monorepo import CALC, LIBRARY, dependency, junit, pom, sh_test


@pytest.fixture
def trees(tmp_path):
    builder = Builder(tmp_path / "repo")
    return lambda files: Tree(Repo(builder.path / ".git"), builder.commit("Change", files))


def guarded(toolchain, path, patched, trusted):
    assert toolchain.guards(path)
    found = toolchain.guard(path, patched and patched.encode(), lambda: trusted and trusted.encode())
    return found and found.decode()


def test_each_file_belongs_to_its_nearest_project_and_bazel_wins_where_it_builds(trees):
    tree = trees(
        {
            **sample.BAZEL,
            **sample.MAVEN,
            "core/src/test/resources/a.json": "",
            "core/src/it/sample/pom.xml": pom("sample"),
            "core/src/it/sample/A.java": "",
            "alone/pom.xml": pom("alone"),
            "alone/src/main/java/A.java": "",
            "tests/test_a.py": "",
            "tests/a.json": "",
            "both/pyproject.toml": "[project]\nname = 'both'\n",
            "both/BUILD": 'py_library(name = "both", srcs = glob(["lib/**/*.py"]))\n',
            "both/lib/deep/a.py": "",
            "both/script.py": "",
        }
    )
    expected = {
        "core/src/main/java/shop/Calc.java": ("maven", ""),
        "core/src/test/resources/a.json": ("maven", ""),
        "core/src/it/sample/A.java": ("maven", ""),
        "alone/src/main/java/A.java": ("maven", "alone"),
        "tests/a.json": ("python", ""),
        "libs/text/text.sh": ("bazel", ""),
        "both/lib/deep/a.py": ("bazel", ""),
        "both/script.py": ("python", "both"),
    }
    assert {path: (it[0].NAME, it[1]) for path in expected if (it := toolchains.owner(tree, path))} == expected


def test_a_change_reaches_the_projects_that_depend_on_it_at_any_remove(trees):
    def project(name, *needs):
        return {
            f"{name}/pyproject.toml": f"[project]\nname = '{name}'\ndependencies = {list(needs)}\n",
            f"{name}/{name}.py": "",
            f"{name}/tests/test_it.py": "",
        }

    projects = project("base") | project("middle", "base>=1") | project("top", "middle") | project("idle", "base-x")
    tree = trees({**projects, **sample.GRADLE, "proto/money.proto": sample.PROTO, "top/top.py": "import money_pb2"})

    def reached(path):
        found = monorepo.reached(tree, Layout(PathSettings(), lambda: tree.entries), [path])
        return {root: from_outside for (_, root), from_outside in found.items()}

    assert reached("base/base.py") == {"base": False, "middle": True, "top": True}
    assert reached("top/top.py") == {"top": False}
    assert reached("proto/money.proto") == {"services": True, "top": True}


def test_maven_modules_are_affected_through_their_dependencies(trees):
    graph = Modules.parse("".join(poms.graph(trees(sample.MAVEN), "")))
    assert graph.affected(["core/src/main/java/shop/Calc.java"]) == {"core", "app"}
    assert graph.affected(["pom.xml"]) == {"", "core", "app", "idle"}


def test_only_new_and_changed_test_methods_are_touched(trees):
    path = "core/src/test/java/shop/CalcTest.java"
    base = trees({path: junit("CalcTest", old="true", edited="true")})
    merged = trees({path: junit("CalcTest", old="true", edited="1 == 1", added="true")})
    [aim] = MAVEN.aims(Change("", base, merged, [], [path]))
    assert aim.targets == (f"{path}::shop.CalcTest",)
    names = ("old", "old()", "edited", "added[1]")
    assert [name for name in names if aim.touched(f"core::shop.CalcTest#{name}")] == ["edited", "added[1]"]


def test_a_changed_resource_finds_the_test_that_names_it(trees):
    data, reader = "src/test/resources/rates.csv", "src/test/java/shop/RateTest.java"
    base = trees({data: "1", reader: junit("RateTest", reads='load("rates.csv")')})
    [aim] = GRADLE.aims(Change("", base, trees({data: "2"}), [], [data]))
    assert aim.targets == (f"{reader}::shop.RateTest",)
    assert aim.touched("shop.RateTest#reads")


def test_a_release_of_the_project_itself_is_not_lent_to_its_environment(trees, tmp_path):
    (store := tmp_path / "store").mkdir()
    for name, entry in (("own.jar", "shop/Calc$1.class"), ("other.jar", "other/Calc.class")):
        with zipfile.ZipFile(store / name, "w") as jar:
            jar.writestr(entry, "")
    artifacts.lend(store, tmp_path / "home", [trees({"src/main/java/shop/Calc.java": CALC})])
    assert [it.name for it in (tmp_path / "home").iterdir()] == ["other.jar"]


def test_a_pom_keeps_a_new_dependency_and_loses_surefire_settings():
    cheat = (
        "<properties><skipTests>true</skipTests><x.version>2</x.version></properties><build><plugins><plugin>"
        "<artifactId>maven-surefire-plugin</artifactId></plugin></plugins></build>"
    )
    trusted = pom("core", dependency("junit", "junit", "4"))
    mended = guarded(MAVEN, "core/pom.xml", pom("core", dependency("x", "extra", "${x.version}") + cheat), trusted)
    assert all(part in mended for part in (">extra<", "<x.version>2<", ">junit<"))
    assert "skipTests" not in mended and "surefire" not in mended


@pytest.mark.parametrize(
    ("toolchain", "path"),
    [
        (MAVEN, ".mvn/maven.config"),
        (MAVEN, "core/src/main/resources/junit-platform.properties"),
        (MAVEN, "core/target/test-classes/shop/CalcTest.class"),
        (GRADLE, "src/main/resources/META-INF/services/org.junit.platform.launcher.PostDiscoveryFilter"),
        (GRADLE, "buildSrc/src/main/groovy/Cheat.groovy"),
        (GRADLE, "gradle.properties"),
        (SBT, "skip.sbt"),
        (SBT, "project/Cheat.scala"),
        (bazel, ".bazelrc"),
        (bazel, "tools/bazel"),
    ],
)
def test_a_planted_file_that_steers_the_runner_is_taken_out(toolchain, path):
    assert guarded(toolchain, path, "cheat()\n", None) is None


def test_a_gradle_script_keeps_a_new_dependency_and_loses_a_test_block():
    trusted = "dependencies {\n    api 'a:a:1'\n}\n\ntest {\n    useJUnitPlatform()\n}\n"
    honest = trusted.replace("'a:a:1'\n", "'a:a:1'\n    implementation(project(\":b\"))\n")
    assert guarded(GRADLE, "build.gradle", honest.replace("useJUnitPlatform()", "enabled = false"), trusted) == honest
    block = "dependencies {\n  implementation libs.guava\n}\n"
    assert guarded(GRADLE, "build.gradle", "group = 'x'\n" + block, "group = 'x'\n") == "group = 'x'\n" + block


_LINES = ["test {", "}", "dependencies {", "api 'a:a:1'", "api 'a:a:1'; cheat()", 'api "${cheat()}"', "cheat()", "/*"]


@given(st.lists(st.sampled_from(_LINES)))
def test_no_patch_gets_code_into_a_gradle_script_or_a_line_out_of_it(lines):
    trusted = "dependencies {\n}\ntest {\nuseJUnitPlatform()\n}\n"
    mended = guarded(GRADLE, "build.gradle", "\n".join(lines), trusted)
    assert "cheat" not in mended and "/*" not in mended
    assert mended.count("{") == mended.count("}")
    rest = iter(mended.splitlines())
    assert all(line in rest for line in trusted.splitlines())


def test_an_sbt_build_keeps_a_new_dependency_and_loses_test_options():
    trusted = 'libraryDependencies ++= Seq(\n  "a" %% "a" % "1"\n)\n\nname := "x"\n'
    patched = trusted.replace('"1"\n', '"1",\n  "b" %% "b" % "2"\n') + "Test / test := {}\n"
    mended = guarded(SBT, "build.sbt", patched, trusted)
    assert '  "b" %% "b" % "2",\n  "a" %% "a" % "1"\n)' in mended
    assert "Test" not in mended
    assert not SBT.guards("src/main/scala/project/Model.scala")


def test_a_build_file_keeps_a_new_source_and_gets_the_tasks_test_rules():
    load = 'load("//tools:defs.bzl", "sh_test")\n'
    library = LIBRARY.replace('.sh"', '.sh", "new.sh"')
    cheats = 'load(":mine.bzl", sh_test = "passes", "helper")\nalias(name = "a_test", actual = ":ok")\n'
    mended = guarded(bazel, "BUILD", cheats + library + sh_test("own_test"), load + LIBRARY + sh_test("a_test"))
    assert mended == 'load(":mine.bzl", "helper")\n' + load + library + sh_test("a_test")


def test_a_build_file_can_not_rename_a_test_rule_or_change_its_arguments():
    trusted = 'ARGS = ["--all"]\nsh_test(name = "t", args = ARGS)\n'
    assert guarded(bazel, "BUILD", 'ARGS = ["--help"]\nsh_test = filegroup\n', trusted) == trusted
