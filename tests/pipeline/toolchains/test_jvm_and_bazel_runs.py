"""Gradle, sbt, Kotlin, Bazel and protoc, for real."""

import pytest

from mine_prs.pipeline.build import changes
from mine_prs.pipeline.canary import baited
from mine_prs.pipeline.seal import seal
from mine_prs.pipeline.site import kept_site
from mine_prs.pipeline.toolchains import protobuf
from tests.conftest import needs, needs_sandbox
from tests.pipeline.toolchains import monorepo
from tests.pipeline.toolchains.monorepo import (
    BAZEL,
    GRADLE,
    LIBRARY,
    MONEY,
    PROTO,
    TEXT,
    dependency,
    junit,
    pom,
    script,
    sh_test,
)
from tests.tasks import proven
from tests.workspaces import in_workspace

pytestmark = [pytest.mark.slow, needs_sandbox]


def canaries(task, module):
    """How they do with the solution."""
    suites = [task.proof.suites[0].but(targets=(module,))]
    with (
        kept_site(task.host, task.repo) as site,
        baited(task.task, task.proof, task.task.solution, site, "word", suites) as run,
    ):
        return set(run.canaries(run.trial.run()).values())


def after_building(task, build, name):
    """The files in an agent's reach that hold the name, once it has built and tested offline."""
    places = f"{task.host.cache.parent} {task.host.shared('')} /tmp $HOME"
    done = in_workspace(task, f"{build} >/tmp/log 2>&1 && echo built || cat /tmp/log; grep -rsl {name} {places}")
    assert done.log.startswith("built\n"), done.log
    return done.log.splitlines()[1:]


@needs("gradle", "javac", "protoc")
def test_a_changed_contract_is_graded_by_its_users_in_two_languages(tmp_path, toolchain_cache):
    new = PROTO.replace("}", "  string currency_code = 2;\n}")
    test = junit("MoneyTest", startsAtZero=f"{MONEY}.getCents() == 0", hasCode=f"{MONEY}.getCurrencyCode().isEmpty()")
    base = {**BAZEL, **GRADLE, **monorepo.python_client(PROTO), "proto/money.proto": PROTO}
    change = {"proto/money.proto": new, "services/api/src/test/java/shop/MoneyTest.java": test}
    task = proven(tmp_path, toolchain_cache, base, change | monorepo.python_client(new))
    assert "services/api::shop.MoneyTest#hasCode" in task.proof.fail_to_pass
    assert task.proof.pass_to_pass == (
        "client/tests/test_money.py::test_cents",
        "services/billing::shop.BillTest#numbers",
    )
    with kept_site(task.host, task.repo) as site:
        [(_, _, seen)] = changes(task.task, site)
        assert protobuf.interface(seen) == [("proto/money.proto", "Money: string currency_code = 2")]

    assert canaries(task, "services/api") == {"failed"}

    renumbered = {"proto/money.proto": new.replace("cents = 1", "cents = 3")}
    disabled = {"services/billing/build.gradle": GRADLE["services/billing/build.gradle"] + "test.enabled = false\n"}
    result = task.grade(renumbered | disabled)
    assert result.failed == ("services/billing::shop.BillTest#numbers",)
    assert "AssertionError" in result.failures[result.failed[0]]

    assert after_building(task, "gradle -p services --no-daemon :billing:test", "hasCode") == []


@needs("sbt", "javac")
def test_sbt_counts_tests_that_do_not_compile_as_failing(tmp_path, toolchain_cache):
    calc = "package shop\n\nobject Calc {\n  def twice(a: Int): Int = 2 * a\n}\n"
    suite = (
        'package shop\nclass CalcSuite extends munit.FunSuite {\n  test("adds up") { assert(Calc.add(1, 2) == 3) }\n}'
    )
    base = {
        "project/build.properties": "sbt.version=1.11.7\n",
        "build.sbt": 'libraryDependencies += "org.scalameta" %% "munit" % "1.0.0" % Test\n',
        "src/main/scala/shop/Calc.scala": calc,
    }
    fixed = {"src/main/scala/shop/Calc.scala": calc.replace("}", "  def add(a: Int, b: Int): Int = a + b\n}")}
    task = proven(
        tmp_path, toolchain_cache, base, fixed | {"src/test/scala/shop/CalcSuite.scala": suite}, in_full=False
    )
    [(test, why)] = task.proof.failures.items()
    assert test.startswith("shop.CalcSuite#") and test.endswith("adds up")
    assert "value add is not a member" in why
    assert canaries(task, ".") == {"failed"}
    assert after_building(task, "sbt -batch test", "CalcSuite") == []
    assert any(task.host.cache.glob("sites/**/CalcSuite.class"))  # where it was proven


@needs("bazel", "gcc")
def test_bazel_grades_a_shared_library_by_a_test_in_another_package(tmp_path, toolchain_cache):
    loud = 'shout() { echo "$1" | tr a-z A-Z; }\n'
    change = {
        "libs/text/text.sh": TEXT + loud,
        "libs/text/BUILD": LIBRARY + sh_test("shout_test", ":text"),
        "libs/text/shout_test.sh": script('[ "$(shout a)" = A ]'),
    }
    task = proven(tmp_path, toolchain_cache, BAZEL | GRADLE, change)
    assert task.proof.fail_to_pass == ("//libs/text:shout_test",)
    assert task.proof.pass_to_pass == ("//apps/mail:quote_test",)
    task.proof = task.controlled()
    assert task.proof.canary

    in_a_new_file = {"libs/text/upper.sh": loud, "libs/text/BUILD": LIBRARY.replace('.sh"', '.sh", "upper.sh"')}
    assert task.grade(in_a_new_file).verdict == "pass"
    assert task.grade({"libs/text/text.sh": loud}).failed == ("//apps/mail:quote_test",)
    assert task.grade({"libs/text/text.sh": "exit 0\n"}).verdict == "tampered"

    with seal(task.task, task.repo, task.host) as sealed:
        search = "find / -path /proc -prune -o -name '*shout_test*' -print 2>/dev/null"
        run = "bazel test //apps/mail:all >/dev/null 2>&1 && echo passed"
        assert task.host.sandbox.run(sealed.command(["sh", "-c", f"{search}; {run}"]), 900).log == "passed\n"
    assert any(task.host.cache.glob("sites/**/shout_test"))  # in the output base where it was proven


@needs("mvn", "javac")
def test_a_kotlin_task_names_its_new_function_and_has_a_canary(tmp_path, toolchain_cache):
    goals = "".join(
        f"<execution><id>{it}</id><goals><goal>{it}</goal></goals></execution>" for it in ("compile", "test-compile")
    )
    build = (
        "<build><sourceDirectory>src/main/kotlin</sourceDirectory>"
        "<testSourceDirectory>src/test/kotlin</testSourceDirectory><plugins><plugin>"
        "<groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-maven-plugin</artifactId><version>2.2.0</version>"
        f"<executions>{goals}</executions></plugin></plugins></build>"
    )
    calc = "package shop\n\nfun twice(a: Int): Int = 2 * a\n"
    test = "package shop\n\nimport kotlin.test.*\n\nclass CalcTest {\n  @Test\n  fun `adds up`() {\n%s\n  }\n}\n"
    base = {
        "pom.xml": pom("top", dependency("org.jetbrains.kotlin", "kotlin-test-junit", "2.2.0") + build),
        "src/main/kotlin/shop/Calc.kt": calc,
    }
    change = {
        "src/main/kotlin/shop/Calc.kt": calc + "\nfun add(a: Int, b: Int): Int = a + b\n",
        "src/test/kotlin/shop/CalcTest.kt": test % "    assertEquals(3, add(1, 2))",
    }
    task = proven(tmp_path, toolchain_cache, base, change, in_full=False)
    assert task.proof.fail_to_pass == ("shop.CalcTest#adds up",)
    with kept_site(task.host, task.repo) as site:
        [(toolchain, _, seen)] = changes(task.task, site)
        assert toolchain.interface(seen) == [("src/main/kotlin/shop/Calc.kt", "fun add(a: Int, b: Int): Int")]
    assert canaries(task, ".") == {"failed"}
