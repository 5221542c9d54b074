"""Parts of a mixed monorepo: a Protobuf contract, Gradle and Maven builds, a Python client and Bazel packages."""

import subprocess
import tempfile
from pathlib import Path

from tests.builder import Executable


def _native(*rules):
    return "".join(f"def {rule}(**given):\n    native.{rule}(**given)\n" for rule in rules)


# Bazel downloads these on its first run. With stand-ins, its built-in rules work with no network.
_STAND_INS = {
    "rules_cc": {"cc/BUILD": "", "cc/defs.bzl": _native("cc_toolchain", "cc_toolchain_suite", "cc_library")},
    "rules_python": {"python/BUILD": "", "python/defs.bzl": _native("py_binary", "py_test")},
    "rules_java": {},
    "rules_license": {},
    "bazel_skylib": {"bzl_library.bzl": "def bzl_library(**_):\n    pass\n"},
    "remote_coverage_tools": {
        "BUILD": '[filegroup(name = it, visibility = ["//visibility:public"]) '
        'for it in ("coverage_report_generator", "lcov_merger")]\n'
    },
}

LIBRARY = 'sh_library(name = "text", srcs = ["text.sh"], visibility = ["//visibility:public"])\n'
TEXT = 'shout() { echo "$1"; }\nquote() { echo "<$1>"; }\n'


def sh_test(name, library="//libs/text"):
    return f'sh_test(name = "{name}", srcs = ["{name}.sh"], deps = ["{library}"])\n'


def script(check):
    load = "for file in libs/text/*.sh; do case $file in *_test.sh) ;; *) . ./$file ;; esac; done"
    return Executable(f"#!/bin/sh\nset -e\n{load}\n{check}\n")


BAZEL = {
    "WORKSPACE": "",
    ".bazelignore": "third_party\n",
    ".bazelrc": "common --noenable_bzlmod\n"
    + "".join(f"common --override_repository={name}=%workspace%/third_party/{name}\n" for name in _STAND_INS),
    **{
        f"third_party/{name}/{path}": text
        for name, files in _STAND_INS.items()
        for path, text in {"WORKSPACE": "", "BUILD": "", **files}.items()
    },
    "libs/text/BUILD": LIBRARY,
    "libs/text/text.sh": TEXT,
    "apps/mail/BUILD": sh_test("quote_test"),
    "apps/mail/quote_test.sh": script('[ "$(quote a)" = "<a>" ]'),
    "apps/clock/BUILD": 'sh_test(name = "clock_test", srcs = ["clock_test.sh"])\n',
    "apps/clock/clock_test.sh": Executable("#!/bin/sh\n"),
}

PROTO = 'syntax = "proto3";\noption java_package = "shop.api";\nmessage Money {\n  int64 cents = 1;\n}\n'


def junit(name, **tests):
    methods = "".join(
        f"\n  @Test\n  public void {test}() {{\n    assertTrue({claim});\n  }}\n" for test, claim in tests.items()
    )
    imports = "import static org.junit.Assert.assertTrue;\nimport org.junit.Test;\n"
    return f"package shop;\n\n{imports}\npublic class {name} {{{methods}}}\n"


MONEY = "shop.api.MoneyOuterClass.Money.getDefaultInstance()"
GRADLE = {
    "services/settings.gradle": "include 'api', 'billing', 'mail'\n",
    "services/build.gradle": """
        subprojects {
            apply plugin: 'java-library'
            repositories { mavenCentral() }
            dependencies { testImplementation 'junit:junit:4.13.2' }
        }
    """,
    "services/api/build.gradle": """
        def generated = layout.buildDirectory.dir('generated').get().asFile
        def generate = tasks.register('generate', Exec) {
            inputs.dir('../../proto')
            outputs.dir(generated)
            commandLine 'protoc', '-I../../proto', "--java_out=$generated", 'money.proto'
        }
        sourceSets.main.java.srcDir(generate)
        dependencies {
            api 'com.google.protobuf:protobuf-java:3.25.5'
        }
    """,
    "services/api/src/test/java/shop/MoneyTest.java": junit("MoneyTest", startsAtZero=f"{MONEY}.getCents() == 0"),
    "services/billing/build.gradle": "dependencies {\n    implementation project(':api')\n}\n",
    "services/billing/src/test/java/shop/BillTest.java": junit("BillTest", numbers=f"{MONEY}.CENTS_FIELD_NUMBER == 1"),
    "services/mail/build.gradle": "",
}


def python_client(proto):
    """With the generator's output checked in."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "money.proto").write_text(proto)
        subprocess.run(["protoc", "--python_out=.", "money.proto"], cwd=folder, check=True)
        output = Path(folder, "money_pb2.py").read_bytes()
    return {
        "client/requirements.txt": "protobuf==4.25.8\n",
        "client/money_pb2.py": output,
        "client/tests/test_money.py": "import money_pb2\ndef test_cents(): assert money_pb2.Money(cents=1).cents\n",
    }


CALC = """package shop;

public class Calc {
  public static int add(int a, int b) { return a - b; }
  public static int twice(int a) { return 2 * a; }
}
"""


def pom(name, more=""):
    parent = "<parent><groupId>shop</groupId><artifactId>top</artifactId><version>1-SNAPSHOT</version></parent>"
    head = "<groupId>shop</groupId><version>1-SNAPSHOT</version>" if name == "top" else parent
    return f"<project><modelVersion>4.0.0</modelVersion>{head}<artifactId>{name}</artifactId>{more}</project>"


def dependency(group, name, version):
    coordinates = f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"
    return f"<dependencies><dependency>{coordinates}</dependency></dependencies>"


MAVEN = {
    "pom.xml": pom(
        "top",
        "<packaging>pom</packaging><modules><module>core</module><module>app</module><module>idle</module></modules>"
        "<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>"
        "</properties>" + dependency("junit", "junit", "4.13.2"),
    ),
    "core/pom.xml": pom("core"),
    "core/src/main/java/shop/Calc.java": CALC,
    "app/pom.xml": pom("app", dependency("shop", "core", "1-SNAPSHOT")),
    "app/src/test/java/shop/AppTest.java": junit("AppTest", doubles="Calc.twice(2) == 4"),
    "idle/pom.xml": pom("idle"),
    "idle/src/test/java/shop/IdleTest.java": junit("IdleTest", idles="true"),
}
