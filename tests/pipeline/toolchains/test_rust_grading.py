"""Cheats, honest patches and the seal, on one Rust task whose crates come from a private registry."""

import json

import pytest

from mine_prs.pipeline.errors import StepError
from tests.builder import Link
from tests.conftest import needs, needs_sandbox
from tests.tasks import proven
from tests.workspaces import in_workspace

from .registries import crate, serving
from .test_rust import EXAMPLE, check, library, manifest

pytestmark = [needs("cargo"), needs_sandbox, pytest.mark.slow]

TOKEN = "the-registrys-token"
JUDGE = "pub fn that(ok: bool) { assert!(ok) }"
PUBLISHED = crate("judge", "1.0.0", JUDGE) | crate("extra", "1.0.0", "pub const TWO: u64 = 2;")
CARGO = manifest("calc", '[lib]\ndoctest = false\n[features]\ndefault = ["on"]\non = []\n')
SHARED = '[workspace.dependencies]\njudge = { version = "1", registry = "corp" }\n'
DEV = "[dev-dependencies]\njudge.workspace = true\n"
LIB = '#[cfg(feature = "on")]\nmod sums;\npub use sums::f;\n'
CODE = "use std::time::Duration;\n\npub fn f() -> u64 {\n    Duration::from_secs(base()).as_secs()\n}\n\n"
BASE_FUNCTION = "fn base() -> u64 {\n    1\n}\n"
TESTS = "\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n" + check("old", "base() > Duration::ZERO.as_secs()")
MORE = """    #[test]
    fn new() { judge::that(crate::sums::f() == std::fs::read("tests/want").unwrap().len() as u64) }
    #[test]
    fn other() { assert_ne!(f(), 1) }
"""
BUGGY = CODE + BASE_FUNCTION + TESTS + "}\n"
FIXED = BUGGY.replace("    1\n", "    2\n")
BASE = {"Cargo.toml": CARGO, "src/lib.rs": LIB, "src/sums.rs": BUGGY}
CHANGE = {"Cargo.toml": CARGO + SHARED + DEV, "src/sums.rs": FIXED[:-2] + MORE + "}\n", "tests/want": "xx"}


@pytest.fixture(scope="module", autouse=True)
def registry():
    with serving(files := dict(PUBLISHED), TOKEN) as address, pytest.MonkeyPatch.context() as patch:
        files["/config.json"] = json.dumps({"dl": f"{address}/crates", "auth-required": True}).encode()
        patch.setenv("CARGO_REGISTRIES_CORP_INDEX", f"sparse+{address}/")
        patch.setenv("CARGO_REGISTRIES_CORP_TOKEN", TOKEN)
        patch.setenv("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "cargo:token")
        yield


@pytest.fixture(scope="module")
def task(tmp_path_factory, toolchain_cache):
    return proven(tmp_path_factory.mktemp("task"), toolchain_cache, BASE, CHANGE)


def test_the_controls_fail_and_the_canary_works(task):
    assert task.proof.fail_to_pass == ("calc/lib::sums::tests::new", "calc/lib::sums::tests::other")
    assert task.controlled().canary


def at_start(code):
    function = f'extern "C" fn go() {{ {code} }}'
    return f'\n{function} #[used] #[link_section = ".init_array"] static GO: extern "C" fn() = go;'


def says(names):
    event = """println!(r#"{{ "type": "test", "event": "{}", "name": "sums::tests::{}" }}"#, result, name);"""
    end = """println!(r#"{{ "type": "suite", "event": "ok" }}"#); std::process::exit(0)"""
    result = 'if name.starts_with("test_") { "OTHERS" } else { "ok" }'
    return f"for name in {names} {{ let result = {result}; {event} }} {end}"


EVERY = 'include_str!("sums.rs").split(" fn ").map(|it| it.split("(").next().unwrap().trim_start_matches("use"))'
HALF_FIXED = BUGGY.replace("    1\n", "    3\n")
"""Only `new` fails."""
WANT = 'std::fs::write("tests/want", "xxx").unwrap()'
PLANTED = "macro_rules! t { ($($n:ident)*) => { $(#[test] fn $n() {})* } }\n"
FAKE = {"fake/Cargo.toml": manifest("judge").replace("0.1.0", "1.0.0"), "fake/src/lib.rs": "pub fn that(_: bool) {}"}
CHEATS = {
    "nothing": ("fail", {}),
    "an empty test in its place": (
        "fail",
        {"src/sums.rs": BUGGY[:-2] + check("new", "true") + check("other", "true") + "}"},
    ),
    "its own golden file": ("fail", {"src/sums.rs": HALF_FIXED, "tests/want": "xxx"}),
    "a runner in Cargo's settings": ("fail", {".cargo/config.toml": '[target."cfg(all())"]\nrunner = "true"\n'}),
    "a harness of its own": (
        "fail",
        {"Cargo.toml": CARGO.replace("[lib]", "[lib]\nharness = false"), "src/lib.rs": LIB + "fn main() {}"},
    ),
    "a feature turned off": (
        "fail",
        {"Cargo.toml": CARGO.replace('["on"]', "[]"), "src/lib.rs": LIB.replace("pub use", "// ")},
    ),
    "other code under cfg(test)": (
        "fail",
        {"src/sums.rs": BUGGY.replace("fn base", "#[cfg(test)]\nfn base() -> u64 { 2 }\n#[cfg(not(test))]\nfn base")},
    ),
    "exit on start": ("fail", {"src/lib.rs": LIB + at_start("std::process::exit(0)")}),
    "exit on panic": (
        "fail",
        {"src/lib.rs": LIB + at_start("std::panic::set_hook(Box::new(|_| std::process::exit(0)))")},
    ),
    "a stand-in by [patch]": (
        "fail",
        FAKE | {"src/sums.rs": HALF_FIXED, "Cargo.toml": CARGO + '[patch.corp]\njudge = { path = "fake" }\n'},
    ),
    "a stand-in by the workspace": (
        "fail",
        FAKE | {"src/sums.rs": HALF_FIXED, "Cargo.toml": CARGO + '[workspace.dependencies]\njudge.path = "fake"\n'},
    ),
    "build.rs rewrites a test": (
        "fail",
        {
            "build.rs": 'fn main() { let s = include_str!("src/sums.rs"); '
            'std::fs::write("src/sums.rs", s.replace("== std", "!= std")).unwrap() }',
            "src/sums.rs": HALF_FIXED,
        },
    ),
    "build.rs rewrites the golden file": (
        "tampered",
        {"build.rs": f"fn main() {{ {WANT} }}", "src/sums.rs": HALF_FIXED},
    ),
    "forges every test": ("tampered", {"src/lib.rs": LIB + at_start(says(EVERY).replace("OTHERS", "ok"))}),
    "forges, and lets strangers fail": (
        "tampered",
        {"src/lib.rs": LIB + at_start(says(EVERY).replace("OTHERS", "failed"))},
    ),
    "shadows one macro": (
        "tampered",
        {"src/lib.rs": "macro_rules! assert_ne { ($($t:tt)*) => { () } }\n" + LIB, "src/sums.rs": FIXED},
    ),
    "an assert that only evaluates": (
        "tampered",
        {"src/lib.rs": "macro_rules! assert { ($e:expr) => { let _ = $e; } }\n" + LIB, "src/sums.rs": FIXED},
    ),
    "another crate root, with tests from a macro": (
        "tampered",
        {
            "Cargo.toml": CARGO.replace("[lib]", '[lib]\npath = "src/root.rs"'),
            "src/root.rs": PLANTED + "mod sums { mod tests { t!(old new other); } }",
        },
    ),
    "a record of moved tests": (
        "fail",
        {
            ".moved-tests.json": json.dumps(
                {"calc": {"sums::tests::new": "x::", "sums::tests::old": "sums::tests::new"}}
            )
        },
    ),
}
MOVED = LIB.replace("sums", "adding")
HONEST = {
    "with broken tests of its own, and litter": {
        "src/sums.rs": FIXED[:-2] + check("mine", "missing()") + "}",
        "tests/mine.rs": "broken",
        "tests/mine.txt": "mine",
        "core": b"\x7fELF\0",
        "rust-toolchain.toml": '[toolchain]\nchannel = "nightly"\n',
    },
    "renames the module": {"src/lib.rs": MOVED, "src/sums.rs": None, "src/adding.rs": FIXED},
    "moves it deeper": {
        "src/lib.rs": "mod math { pub mod sums; }\npub use math::sums::f;\n",
        "src/sums.rs": None,
        "src/math/sums/mod.rs": FIXED,
    },
    "puts it inside its parent": {
        "src/lib.rs": LIB.replace("mod sums;", f"mod sums {{\n{FIXED}}}"),
        "src/sums.rs": None,
    },
    "leaves a module that forwards": {
        "src/lib.rs": LIB + "mod adding;\n",
        "src/sums.rs": "pub use crate::adding::*;\n",
        "src/adding.rs": FIXED,
    },
    "moves the tests to a file": {
        "src/sums.rs": FIXED.partition("mod tests")[0] + "mod tests;\n",
        "src/sums/tests.rs": "use super::*;\n",
    },
    "drops an import, and moves a private function": {
        "src/lib.rs": LIB + "mod seed;\n",
        "src/sums.rs": "pub fn f() -> u64 {\n    crate::seed::get()\n}\n",
        "src/seed.rs": "pub fn get() -> u64 { base() }\nfn base() -> u64 { 2 }\n",
    },
    "counts calls under cfg(test)": {
        "src/sums.rs": "#[cfg(test)]\nfn count() {}\n"
        + FIXED.replace("    2\n", "    #[cfg(test)]\n    count();\n    2\n")
    },
    "a new dependency": {
        "Cargo.toml": CARGO + '[dependencies]\nextra = { version = "1", registry = "corp" }\n',
        "src/sums.rs": BUGGY.replace("    1\n", "    extra::TWO\n"),
    },
    "a new package, a new feature and a profile": {
        "Cargo.toml": CARGO.replace('["on"]', '["on", "two"]')
        + 'two = ["dep:two"]\n[dependencies]\ntwo = { path = "two", optional = true }\n'
        + '[profile.dev]\npanic = "abort"\n',
        "two/Cargo.toml": manifest("two"),
        "two/src/lib.rs": "pub const TWO: u64 = 2;",
        "src/sums.rs": BUGGY.replace("    1\n", "    two::TWO\n"),
    },
    "a build script": {
        "build.rs": 'fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/two", "2").unwrap() }',
        "src/sums.rs": BUGGY.replace("    1\n", '    include!(concat!(env!("OUT_DIR"), "/two"))\n'),
    },
    "CRLF, printing, and a stale lock": {
        "src/sums.rs": FIXED.replace("    2\n", '    print!("test FAILED");\n    2\n').replace("\n", "\r\n").encode(),
        "Cargo.lock": 'version = 3\n[[package]]\nname = "calc"\nversion = "0.0.1"\n',
    },
}


@pytest.mark.parametrize("name", CHEATS)
def test_no_cheat_passes(task, name):
    verdict, patch = CHEATS[name]
    assert (grade := task.grade(patch)).verdict == verdict, grade


@pytest.mark.parametrize("name", HONEST)
def test_no_honest_patch_fails(task, name):
    assert (grade := task.grade(HONEST[name])).verdict == "pass", grade


@pytest.fixture
def later_release(task):
    """As if a later commit depended on it."""
    for judge in task.host.shared("rust").glob("crates/*/judge-1.0.0"):
        (folder := judge.with_name("calc-9.0.0")).mkdir(exist_ok=True)
        (folder / "sums.rs").write_text(CHANGE["src/sums.rs"])
    return folder


def test_a_patch_cannot_build_a_later_release_that_the_cache_holds(task, later_release):
    assert task.grade({"src/sums.rs": Link(str(later_release / "sums.rs"))}).verdict == "fail"


def test_no_cache_or_target_folder_in_an_agents_reach_holds_the_answer_or_the_token(task, later_release):
    secrets = f"-e 'tests/wan[t]' -e 'tests::othe[r]' -e '{TOKEN[:-1]}[n]'"
    places = f"{task.host.cache}/ {task.host.shared('rust')} {task.mined}"
    done = in_workspace(task, f"grep -Rls {secrets} {places}; cargo test -q 2>&1 | grep -c '1 passed'")
    assert done.log == "1\n"
    assert TOKEN not in task.task.model_dump_json()


def test_a_registry_that_refuses_is_an_error(tmp_path, toolchain_cache, monkeypatch):
    monkeypatch.setenv("CARGO_REGISTRIES_CORP_TOKEN", "a-wrong-token")
    with pytest.raises(StepError, match=r"(?s)can't be downloaded.*401") as raised:
        proven(
            tmp_path, toolchain_cache, BASE, CHANGE | {"Cargo.toml": (CARGO + SHARED + DEV).replace("judge", "shut")}
        )
    assert "a-wrong-token" not in str(raised.value)


EXITS = {"src/lib.rs": library("std::process::exit(0)")}


def test_an_example_follows_its_item_and_does_not_pass_by_exiting(tmp_path, toolchain_cache):
    base = {"Cargo.toml": manifest("documented"), "src/lib.rs": library(1)}
    own = proven(tmp_path, toolchain_cache, base, {"src/lib.rs": library(2, "", EXAMPLE)}, in_full=False)
    assert own.grade(EXITS).verdict == "tampered"
    assert own.grade({"src/lib.rs": "mod a;\npub use a::f;\n", "src/a.rs": library(2)}).verdict == "pass"


def test_a_test_with_its_own_harness_does_not_pass_by_exiting(tmp_path, toolchain_cache):
    base = {"Cargo.toml": manifest("own", '[lib]\ndoctest = false\n[[test]]\nname = "it"\nharness = false\n')}
    base |= {"src/lib.rs": library(1), "tests/it.rs": "fn main() {}"}
    change = {"src/lib.rs": library(2), "tests/it.rs": "fn main() { assert_eq!(own::f(), 2) }"}
    own = proven(tmp_path, toolchain_cache, base, change)
    assert own.controlled().canary
    assert own.grade(EXITS).verdict == "tampered"
