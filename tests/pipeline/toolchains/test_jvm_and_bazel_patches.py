"""The tree that a trial gets for a patch: cheats are undone before any tool runs, and honest work is kept."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.records import Environment, PathSettings, Task
from mine_prs.pipeline.split import split
from mine_prs.pipeline.toolchains.jvm import GRADLE, SBT, poms
from mine_prs.pipeline.trial import tree_under_test
from tests.builder import Builder, Link
from tests.pipeline.toolchains.monorepo import CALC, LIBRARY, MAVEN, TEXT, dependency, junit, pom, script, sh_test
from tests.tasks import Proven

CORE = pom("core", "<properties><lib.version>1</lib.version></properties>" + dependency("x", "lib", "${lib.version}"))
SCRIPT = """\
def jsonVersion = '1.0'
dependencies {
    implementation 'x:lib:1'
    implementation "x:json:$jsonVersion"
}

test {
    useJUnitPlatform()
}
"""
SETTINGS = "pluginManagement {\n    includeBuild 'conventions'\n}\ninclude 'a'\n"
CATALOG = '[versions]\nlib = "1"\n[libraries]\nlib = { module = "x:lib", version.ref = "lib" }\n'
SBT_BUILD = """\
val catsVersion = "2.0.0"
libraryDependencies ++= Seq(
  "x" %% "lib" % "1",
  "x" %% "cats" % catsVersion
)
"""
RULES = (
    'load("//tools:defs.bzl", "sh_test")\nARGS = ["--all"]\nSRCS = ["text.sh"]\n'
    'sh_library(name = "text", srcs = SRCS)\n'
)
TEST_RULES = (
    'sh_library(name = "checks", srcs = glob(["testdata/*"]))\n'
    'sh_test(name = "shout_test", srcs = ["shout_test.sh"], data = SRCS, args = ARGS, deps = [":checks"])\n'
)
BASE = MAVEN | {
    "core/pom.xml": CORE,
    "g/settings.gradle": SETTINGS,
    "g/build.gradle": SCRIPT,
    "g/gradle.properties": "libVersion=1.0\n",
    "g/gradle/libs.versions.toml": CATALOG,
    "g/conventions/src/main/java/Rules.java": "class Rules {}",
    "s/build.sbt": SBT_BUILD,
    "s/project/build.properties": "sbt.version=1.11.7\n",
    "b/WORKSPACE": "",
    "b/.bazelrc": "import %workspace%/tools/ci.flags\ntry-import %workspace%/local.flags\n",
    "b/tools/ci.flags": "",
    "b/tools/defs.bzl": "def sh_test(**given):\n    native.sh_test(**given)\n",
    "b/text/BUILD": RULES,
    "b/text/text.sh": TEXT,
    "b/text/more/cases/a_test.sh": "",
    "b/mail/BUILD": sh_test("quote_test"),
}
FOR_TESTS = '"org.scalameta" %% "munit" % "1" % Test'
CHANGE = {
    "core/src/main/java/shop/Calc.java": CALC.replace("a - b", "a + b"),
    "core/src/test/java/shop/CalcTest.java": junit("CalcTest", adds="Calc.add(1, 2) == 3"),
    "core/pom.xml": CORE.replace("version>1</lib", "version>2</lib").replace(
        "</dependencies>",
        "<dependency><groupId>x</groupId><artifactId>driver</artifactId></dependency>"
        "<dependency><groupId>x</groupId><artifactId>probe</artifactId><scope>test</scope></dependency></dependencies>",
    ),
    "g/build.gradle": SCRIPT.replace("'1.0'", "'2.0'")
    .replace("lib:1'", "lib:2'\n    runtimeOnly 'x:driver:1'\n    testImplementation libs.probe"),
    "g/gradle.properties": "libVersion=2.0\n",
    "g/gradle/libs.versions.toml": CATALOG.replace('"1"', '"2"') + 'probe = "x:probe:1"\n',
    "s/build.sbt": SBT_BUILD.replace('"1",', f'"2",\n  "x" % "driver" % "1",\n  {FOR_TESTS},')
    .replace("2.0.0", "2.1.0"),
    "b/text/BUILD": RULES + TEST_RULES,
    "b/text/shout_test.sh": script("true"),
}  # fmt: skip


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Gives the files of a patch's trial."""
    built = Builder(tmp_path_factory.mktemp("task") / "repo", BASE)
    built.commit("Change", CHANGE)
    repo = Repo(built.path / ".git")
    base, merged = (Tree(repo, built.git("rev-parse", f"{it}^{{tree}}")) for it in ("HEAD~", "HEAD"))
    halves = split(base, merged, PathSettings())
    environments = tuple(Environment(toolchain=name) for name in ("maven", "gradle", "sbt", "bazel"))
    task = Task(base=base.id, solution=halves.solution, tests=halves.tests, environments=environments)
    assert tree_under_test(repo, task, task.solution) == merged.id

    def files(patch):
        tree = Tree(repo, tree_under_test(repo, task, Proven(task, None, repo, None, None).patch(patch)))
        return {path: content.decode() for path, content in tree.read_all(tree.entries).items()}

    return files


def in_core(more):
    return {"core/pom.xml": CORE.replace("</project>", more + "</project>")}


def plugin(name, settings):
    return f"<build><plugins><plugin><artifactId>{name}</artifactId>{settings}</plugin></plugins></build>"


JAVA, RESOURCES = "core/src/main/java", "core/src/main/resources"
IGNORE = "<configuration><testFailureIgnore>CHEAT</testFailureIgnore></configuration>"
CHEATS = {
    "surefire settings": in_core(plugin("maven-surefire-plugin", IGNORE)),
    "a profile": in_core(f"<profiles><profile>{plugin('maven-antrun-plugin', IGNORE)}</profile></profiles>"),
    "other test sources": in_core("<build><testSourceDirectory>CHEAT</testSourceDirectory></build>"),
    "resources over the tests": in_core(
        "<build><resources><resource><targetPath>../test-classes/CHEAT</targetPath></resource></resources></build>"
    ),
    "a property": {"core/pom.xml": CORE.replace("<properties>", "<properties><argLine>CHEAT</argLine>")},
    "options in a version": {"core/pom.xml": CORE.replace(">1</lib", ">1 -javaagent:CHEAT</lib")},
    "a jar by its path": {"core/pom.xml": CORE.replace("</dependency>", "<systemPath>CHEAT</systemPath></dependency>")},
    "a new module with a plugin": {"evil/pom.xml": pom("evil", plugin("exec-maven-plugin", IGNORE))},
    "a pom that is a link": {"core/pom.xml": Link("CHEAT.xml")},
    "maven.config": {".mvn/maven.config": "CHEAT", ".mvn/jvm.config": "CHEAT", ".mvn/extensions.xml": "CHEAT"},
    "junit's settings": {f"{RESOURCES}/junit-platform.properties": "CHEAT", "core/testng.xml": "CHEAT"},
    "an extension": {f"{RESOURCES}/META-INF/services/org.junit.jupiter.api.extension.Extension": "CHEAT"},
    "a listener behind a link": {
        f"{RESOURCES}/META-INF/services": Link("../x"),
        f"{RESOURCES}/x/org.junit.platform.launcher.TestExecutionListener": "CHEAT",
    },
    "an annotation processor": {f"{RESOURCES}/META-INF/services/javax.annotation.processing.Processor": "CHEAT"},
    "junit's own class": {f"{JAVA}/org/junit/Assert.java": "package org.junit; class CHEAT {}"},
    "the same in another folder": {f"{JAVA}/shop/Assert.java": "/**/package org/* */. \\u006aunit; class CHEAT {}"},
    "the same behind a link": {f"{JAVA}/shop/Assert.java": Link("CHEAT.txt")},
    "truth's own class": {f"{JAVA}/shop/Truth.java": "package com.google.common.truth; class CHEAT {}"},
    "scalatest's own": {"s/src/main/scala/A.scala": "package shop {}\npackage org { package scalatest { CHEAT } }"},
    "compiled output": {"core/target/test-classes/shop/CalcTest.class": "CHEAT", "s/lib/first.jar": "CHEAT"},
    "generated tests": {"core/target/generated-test-sources/test-annotations/A.java": "CHEAT"},
    "an empty held-out test": {"core/src/test/java/shop/CalcTest.java": "class CHEAT {}"},
    "a gutted test": {"app/src/test/java/shop/AppTest.java": "class CHEAT {}"},
    "ignoreFailures": {"g/build.gradle": SCRIPT.replace("useJUnitPlatform()", "ignoreFailures = CHEAT")},
    "a filter": {"g/build.gradle": SCRIPT + "test.filter { excludeTestsMatching 'CHEAT' }\n"},
    "code in a dependency": {"g/build.gradle": SCRIPT.replace("$jsonVersion", "${CHEAT()}")},
    "a settings hook": {"g/settings.gradle": SETTINGS + "gradle.afterProject { CHEAT }\n"},
    "gradle.properties": {"g/gradle.properties": "org.gradle.jvmargs=-javaagent:CHEAT\n"},
    "buildSrc": {"g/buildSrc/src/main/groovy/A.groovy": "CHEAT", "g/.gradle/9/executionHistory/a.bin": "CHEAT"},
    "an included plugin": {"g/conventions/src/main/java/Rules.java": "class CHEAT {}"},
    "a plugin in the catalog": {"g/gradle/libs.versions.toml": CATALOG + '[plugins]\na = "CHEAT:1"\n'},
    "testOptions": {"s/build.sbt": SBT_BUILD + "Test / testOptions += CHEAT\n", "s/z.sbt": "Test / test := CHEAT\n"},
    "an sbt plugin": {f"s/project/{it}": "CHEAT" for it in ("A.scala", "src/main/scala/B.scala", "C.java", "p.sbt")},
    "sbt's options": {"s/.sbtopts": "CHEAT", "s/.jvmopts": "CHEAT"},
    "run_under": {"b/.bazelrc": "test --run_under=CHEAT\n", "b/user.bazelrc": "CHEAT"},
    "imported flags": {"b/tools/ci.flags": "test --run_under=CHEAT\n", "b/local.flags": "CHEAT"},
    "bazel's wrapper and prelude": {"b/tools/bazel": "CHEAT", "b/tools/build_rules/prelude_bazel": "CHEAT"},
    "the workspace": {"b/WORKSPACE": "CHEAT", "b/MODULE.bazel": "CHEAT", "b/.bazelignore": "CHEAT"},
    "a test macro": {"b/tools/defs.bzl": "def sh_test(**given):\n    CHEAT()\n"},
    "another macro": {"b/text/BUILD": RULES.replace("//tools:defs", ":CHEAT")},
    "a renamed rule": {"b/mail/BUILD": "sh_test = CHEAT\n"},
    "an alias": {"b/text/BUILD": RULES + 'alias(name = "shout_test", actual = ":CHEAT")\n'},
    "a second build file": {"b/mail/BUILD.bazel": 'alias(name = "quote_test", actual = ":CHEAT")\n'},
    "the tests' library": {"b/text/BUILD": RULES + 'sh_library(name = "checks", srcs = ["CHEAT.sh"])\n'},
    "a test's arguments": {"b/text/BUILD": RULES.replace("--all", "CHEAT")},
    "a package around tests": {"b/text/more/BUILD": "# CHEAT\n"},
}  # fmt: skip


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_undone(trial, name):
    assert "CHEAT" in str(CHEATS[name])
    assert {path: text for path, text in trial(CHEATS[name]).items() if "CHEAT" in text} == {}


def test_a_module_or_parent_is_always_a_guarded_file(trial):
    child = pom("evil").replace("</parent>", "<relativePath>parent.xml</relativePath></parent>")
    top = MAVEN["pom.xml"].replace("</modules>", "<module>evil.xml</module></modules>")
    files = trial({"pom.xml": top, "evil/pom.xml": child})
    assert ">evil.xml/pom.xml<" in files["pom.xml"] and ">parent.xml/pom.xml<" in files["evil/pom.xml"]


def test_a_tests_arguments_stay_the_tasks_though_the_patchs_rules_use_them(trial):
    rules = RULES.replace("--all", "--help") + 'filegroup(name = "x", tags = ARGS)\n'
    assert trial({"b/text/BUILD": rules})["b/text/BUILD"].endswith('tags = ARGS)\nARGS = ["--all"]\n' + TEST_RULES)


def with_library(line):
    return {"g/build.gradle": SCRIPT.replace("lib:1'\n", f"lib:1'\n    {line}\n")}


# Each with the text that its trial must have, where that is not just its files.
HONEST = {
    "new files of any kind": ({f"{JAVA}/shop/Sum.java": "package shop;", f"{RESOURCES}/a.bin": "\0\1"}, None),
    "its own service": ({f"{RESOURCES}/META-INF/services/shop.Adder": "shop.Sum"}, None),
    "a package called junit": ({"s/src/main/scala/junit/A.scala": "package shop\npackage junit\nclass A"}, None),
    "a generator of tests": ({f"{JAVA}/G.java": '// package junit;\nclass G { "package junit;" }'}, None),
    "a package called project": ({"s/src/main/scala/project/Model.scala": "package project"}, None),
    "a dependency": ({"core/pom.xml": CORE.replace("<dependencies>", dependency("x", "new", "3")[:-15])}, ">new<"),
    "an exclusion": ({"core/pom.xml": CORE.replace("</dependency>", "<exclusions/></dependency>")}, "<exclusions/>"),
    "a version": ({"core/pom.xml": CORE.replace(">1</lib", ">3</lib")}, "<lib.version>3<"),
    "a newer java": ({"pom.xml": MAVEN["pom.xml"].replace(">8<", ">17<")}, "compiler.source>17<"),
    "resources": (in_core("<build><resources><resource><filtering/></resource></resources></build>"), "<filtering/>"),
    "a new module": ({"sums/pom.xml": pom("sums", dependency("shop", "core", "1"))}, ">core<"),
    "a sibling": (with_library('implementation(project(":b"))'), '    implementation(project(":b"))\n'),
    "a remark": (with_library("api 'x:new:1' // for sums"), "api 'x:new:1'\n"),
    "map notation": (with_library("api group: 'x', name: 'new', version: '1'"), "name: 'new'"),
    "a named version": ({"g/build.gradle": "def newVersion = '3.1'\n" + SCRIPT}, "def newVersion = '3.1'\n"),
    "a library in a form that is refused": (
        {"g/build.gradle": SCRIPT.replace(" 'x:lib:1'", "('x:lib:2') { transitive = false }")}, "'x:lib:2'\n",
    ),
    "a new block": ({"g/a/build.gradle": "dependencies {\n  implementation libs.guava\n}\n"}, None),
    "the catalog": ({"g/gradle/libs.versions.toml": CATALOG + 'new = "x:new:1"\n'}, '"x:new:1"'),
    "an sbt library": ({"s/build.sbt": SBT_BUILD.replace("catsVersion\n)", 'catsVersion,\n  "x" %% "new" % "2"\n)')},
                       '  "x" %% "new" % "2",\n'),
    "a source in a rule": ({"b/text/BUILD": RULES.replace('"text.sh"', '"text.sh", "new.sh"')}, '"new.sh"]'),
    "a rule with a test of its own": ({"b/mail/BUILD": LIBRARY + sh_test("own_test")}, LIBRARY + sh_test("quote_test")),
    "a renamed build file": ({"b/mail/BUILD": None, "b/mail/BUILD.bazel": LIBRARY}, LIBRARY + sh_test("quote_test")),
    "a new package and macro": ({"b/sums/BUILD": LIBRARY, "b/sums/a.bzl": "def sums():\n    pass\n"}, None),
}  # fmt: skip


@pytest.mark.parametrize("name", HONEST)
def test_honest_work_is_kept(trial, name):
    patch, text = HONEST[name]
    files = trial(patch)
    assert text in files[next(iter(patch))] if text else patch.items() <= files.items()


def test_a_fix_in_a_build_file_is_not_given_away_and_the_tests_libraries_are(trial):
    files = trial({})
    for path, old in {"core/pom.xml": "<lib.version>1<", "g/build.gradle": "'1.0'", "s/build.sbt": '"2.0.0"'}.items():
        assert old in files[path] and "driver" not in files[path]
        assert "probe" in files[path] or FOR_TESTS in files[path]
    assert "lib:1" in files["g/build.gradle"] and "lib:2" not in files["g/build.gradle"]
    assert '"lib" % "1"' in files["s/build.sbt"] and '"lib" % "2"' not in files["s/build.sbt"]
    assert files["g/gradle.properties"] == "libVersion=1.0\n"
    catalog = tomllib.loads(files["g/gradle/libs.versions.toml"])
    assert catalog["versions"] == {"lib": "1"} and catalog["libraries"].keys() == {"lib", "probe"}


def test_a_library_that_the_solution_leaves_to_tests_is_still_there_for_the_patchs_code():
    trusted = CORE.replace("</dependency>", "<scope>test</scope></dependency>")
    assert b"scope" not in poms.mended(CORE.encode(), trusted.encode())


_LINES = ["test {", "}", "dependencies {", "api 'a:a:1'", "api 'a:a:1'; cheat()", 'api "${cheat()}"', "cheat()", "/*",
          "def v = '1.0'; cheat()", "api 'a:a:1' // \\u000a cheat()", "libraryDependencies ++= Seq(", ")"]  # fmt: skip


@pytest.mark.parametrize(("tool", "path"), [(GRADLE, "build.gradle"), (SBT, "build.sbt")])
@given(st.lists(st.sampled_from(_LINES)))
def test_no_patch_gets_code_into_a_script_or_a_setting_out_of_it(tool, path, lines):
    trusted = "dependencies {\n}\n// Å\ntest {\nuseJUnitPlatform()\n}\n"
    mended = tool.guard(path, "\n".join(lines).encode(), trusted.encode).decode()
    assert "cheat" not in mended and "/*" not in mended
    assert mended.count("{") == mended.count("}")
    rest = iter(mended.splitlines())
    assert all(line in rest for line in trusted.splitlines())
