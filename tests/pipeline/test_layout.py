import pytest

from mine_prs.pipeline.layout import Layout
from mine_prs.pipeline.records import PathSettings

ROLES = {
    "test": """
        gin_test.go pkg/a/testdata/in.txt src/a.test.ts src/b.spec.tsx src/__tests__/c.js web/test/mocha.js
        vitest.config.ts core/src/test/java/a/Helper.java core/src/it/scala/A.scala core/src/it/case/pom.xml
        app/src/integrationTest/kotlin/A.kt lib/src/commonTest/kotlin/A.kt javatests/a/B.java lib/CalcTest.java
        crate/tests/cli.rs src/parser/tests.rs tools/run_test.sh lib/calc_test.py tests/fixtures/node_modules/a/b.js
        core/src/test/resources/p/src/main/java/A.java mill/test/src/a/Helper.scala mill/test/src/a/CalcTest.scala
    """,
    "source": """
        latest.go src/helper/testing/index.ts pkg/testing/fake.go src/commands/test.rs src/ops/cargo_test.rs
        core/src/main/java/org/tests/LoadTest.java core/src/main/java/a/docs/Page.java lib/ABTest.java
        lib/TypeSpec.java api/a.proto BUILD lib/BUILD.bazel defs.bzl shop/vendor/models.py web/src/it/messages.json
    """,
    "other": """
        svc/go.mod svc/go.sum crate/Cargo.toml crate/benches/a.rs web/package.json web/package-lock.json core/pom.xml
        app/build.gradle.kts app/build.sbt vendor/a/a_test.go svc/vendor/github.com/a/b.go api/a.pb.go api/a_pb2.py
        web/static/a.min.js third_party/x/tests/a.py
    """,
}
NEIGHBOURS = ["src/helper/testing/index.test.ts", "pkg/testing/fake_test.go"]


@pytest.mark.parametrize("role", ROLES)
def test_paths_of_every_language_tell_their_role(role):
    layout = Layout(PathSettings(), lambda: [*" ".join(ROLES.values()).split(), *NEIGHBOURS])
    assert [path for path in ROLES[role].split() if layout.role(path) != role] == []
