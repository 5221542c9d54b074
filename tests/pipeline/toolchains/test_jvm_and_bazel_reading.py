"""What the JVM and Bazel toolchains, and the monorepo logic, conclude from files alone."""

import re
import zipfile

import pytest

from mine_prs.pipeline import toolchains
from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.layout import Layout
from mine_prs.pipeline.records import PathSettings
from mine_prs.pipeline.toolchains import monorepo
from mine_prs.pipeline.toolchains.jvm import GRADLE, MAVEN, SBT, artifacts, hangs, poms
from mine_prs.pipeline.toolchains.jvm.modules import Modules
from mine_prs.pipeline.toolchains.protocol import Change
from tests.builder import Builder
from tests.pipeline.toolchains import monorepo as sample
from tests.pipeline.toolchains.monorepo import CALC, junit, pom


@pytest.fixture
def trees(tmp_path):
    builder = Builder(tmp_path / "repo")
    return lambda files: Tree(Repo(builder.path / ".git"), builder.commit("Change", files))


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
    entries = {"own.jar": "shop/Calc.class", "fat.jar": "x/shaded/shop/Calc.class", "other.jar": "other/Calc.class"}
    for name, entry in entries.items():
        with zipfile.ZipFile(store / name, "w") as jar:
            jar.writestr(entry, "")
    artifacts.lend(store, tmp_path / "home", artifacts.own_classes([trees({"src/main/java/shop/Calc.java": CALC})]))
    assert [it.name for it in (tmp_path / "home").iterdir()] == ["other.jar"]


def stack(*methods):
    return '"main" #1\n   java.lang.Thread.State: RUNNABLE\n' + "".join(f"\tat {it}(A.java:1)\n" for it in methods)


def test_a_thread_is_in_a_test_only_if_a_framework_called_it_as_one():
    called = ("java.lang.reflect.Method.invoke", "org.junit.runners.ParentRunner.run", "org.apache.maven.A.main")
    threads = [
        stack("shop.Calc.add", "shop.CalcTest.adds", *called),
        stack("shop.CalcTest.start", "org.junit.internal.runners.statements.RunBefores.invokeMethod", *called),
        stack("shop.CalcTest.slow", "org.junit.internal.runners.statements.FailOnTimeout$CallableStatement.call"),
        stack("java.lang.Object.wait", *called),
        stack("com.sun.tools.javac.Main.compile", "org.apache.maven.A.main"),
    ]
    assert list(hangs.running_tests("\n".join(threads))) == [("shop.CalcTest.adds",)]


def test_each_assertion_that_a_java_test_takes_from_a_library_gets_a_canary(trees):
    path, imports = (
        "src/test/java/shop/ATest.java",
        "import static com.google.common.truth.Truth.assertThat;\nimport org",
    )
    source = junit("ATest", a="true); assertThat(1).isEqualTo(1); own.assertEquals(1").replace("import org", imports)
    tree = trees({path: source})
    text = MAVEN.canary(Change("", tree, tree, [], [path]), ["shop.ATest#a"], "word")[path].decode()
    assert re.findall(r"void (\w+)", text) == ["testWord", "testWordTrue", "testWordThat", "a"]


def test_a_framework_is_not_its_own_impostor(trees):
    own = {"src/main/java/org/mockito/A.java": "package org.mockito;"}
    new = {f"src/main/java/org/{it}/B.java": f"package org.{it};" for it in ("mockito", "junit")}
    merged = trees(own)
    assert MAVEN.guard_tree(trees(new), merged, lambda _: False) == {"src/main/java/org/junit/B.java": None}


def test_sbt_2_is_refused_with_the_way_round(trees):
    tree = trees({"build.sbt": "", "project/build.properties": "sbt.version=2.0.6\n"})
    assert "environment.test" in SBT.lacks(tree, "", None)
