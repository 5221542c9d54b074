"""An exported task in both languages, set up and graded where there is no sandbox and then no network."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from mine_prs.pipeline import folders
from mine_prs.pipeline.toolchains import go, rust
from tests.builder import Builder, Executable, write
from tests.conftest import needs, needs_sandbox
from tests.curation.test_exports import Container
from tests.pipeline.toolchains import test_go, test_rust

pytestmark = [needs("go", "cargo"), needs_sandbox, pytest.mark.slow]

BASE = {
    "go/go.mod": test_go.GO_MOD,
    "go/f.go": test_go.source("calc", 1),
    "go/f_test.go": test_go.suite("calc", test_go.OLD),
    "rust/Cargo.toml": test_rust.manifest("calc", "[lib]\ndoctest = false\n"),
    "rust/src/lib.rs": test_rust.library(1, test_rust.OLD),
}
# Each adds a dependency, which the image must hold.
FIX = {
    "go/go.mod": test_go.GO_MOD + "require github.com/google/uuid v1.6.0\n",
    "go/f.go": 'package calc\n\nimport "github.com/google/uuid"\n\nfunc F() int { return len(uuid.Nil) / 8 }\n',
    "rust/Cargo.toml": BASE["rust/Cargo.toml"] + '[dependencies]\nhex = "0.4"\n',
    "rust/src/lib.rs": test_rust.library('hex::encode("a").len()', test_rust.OLD),
}
TESTS = {
    "go/f_test.go": test_go.suite("calc", test_go.OLD + test_go.NEW),
    "rust/src/lib.rs": test_rust.library('hex::encode("a").len()', test_rust.OLD + test_rust.NEW),
}


class WithCompilers(Container):
    """As in Docker, bubblewrap is there and can't run."""

    def run(self, script, building=False):
        self.read = [Path(go.environment.installed()["GOROOT"]).resolve(), rust.environment.installed("").sysroot]
        write(self.folder, {"tmp/bin/bwrap": Executable("#!/bin/sh\nexit 1\n")})
        lines = [f"export PATH={shlex.quote(str(it))}/bin:$PATH" for it in (*self.read, "/tmp")]
        lines += [f"export GOPROXY={shlex.quote(go.environment.installed()['GOPROXY'])}"] * building
        return super().run("; ".join([*lines, script]), building)


def test_the_scripts_tell_the_solution_from_none(cli, tmp_path, toolchain_cache):
    repo = Builder(tmp_path / "calc", BASE)
    repo.squash(1, FIX | TESTS)
    cli.mine(repo)
    cli("approve", "1")
    cli("freeze", "v1")
    cli("export", "v1", "--format", "swebench", "--out", tmp_path / "out")
    box = WithCompilers(tmp_path / "box", tmp_path / "out/images/calc-1", "/opt/context")
    for store in toolchain_cache.glob("go/*/" + "?" * 24):  # Go's standard library takes half a minute to compile
        with folders.locked(store):
            shutil.copytree(store, box.folder / "mine-prs/cache/toolchains" / store.relative_to(toolchain_cache))
    box.build()
    write(box.folder, {"tmp/eval.sh": json.loads((tmp_path / "out/dataset.jsonl").read_text())["eval_script"].encode()})

    log = box.run("bash /tmp/eval.sh").stdout
    assert "FAILED example.com/calc::TestNew" in log and "FAILED calc/lib::tests::new" in log, log
    write(box.folder / "testbed", FIX | {"rust/Cargo.toml": FIX["rust/Cargo.toml"].replace("0.4", "0.4.3")})
    done = box.run("cd /testbed/go && go get github.com/google/uuid@v1.6.0 && go test && cd ../rust && cargo test")
    assert done.returncode == 0, done.stdout
    assert '"verdict": "pass"' in (log := box.run("bash /tmp/eval.sh").stdout), log
