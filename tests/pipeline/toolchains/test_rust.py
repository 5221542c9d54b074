"""Rust, with the real toolchain. One workspace holds a pull request for each case, and is mined once."""

import shutil

import pytest

from mine_prs.pipeline.errors import StepError
from tests.builder import Builder
from tests.conftest import needs
from tests.tasks import proven
from tests.workspaces import in_workspace

pytestmark = [needs("cargo"), pytest.mark.slow]


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'


def check(name, condition):
    return f"    #[test]\n    fn {name}() {{\n        assert!({condition});\n    }}\n"


def library(value, tests="", head=""):
    inline = f"\n#[cfg(test)]\nmod tests {{\n    use super::*;\n\n{tests}}}\n" if tests else ""
    return f"{head}pub fn f() -> usize {{\n    {value}\n}}\n{inline}"


OLD, NEW = check("old", "f() > 0"), check("new", "f() == 2")
CRASHES = (
    check("aborts", "f() == 2 || { std::process::abort() }")
    + check("exits", "f() == 2 || { std::process::exit(0) }")
    + check("loud", '{ std::process::Command::new("printf").arg("test loud ... FAILED").status().is_ok() }')
)
EXAMPLE = "/// Gives two.\n///\n/// ```\n/// assert_eq!(documented::f(), 2);\n/// ```\n"
READS = check("reads", 'std::fs::read("tests/data/n.txt").unwrap().len() == fixture::f()')
# For each package: its files before the pull request, beside a library whose `f()` gives 1; and the change.
CASES = {
    "inline": ({}, {"src/lib.rs": library(2, OLD + NEW)}),
    "first": ({"src/lib.rs": library(1)}, {"src/lib.rs": library(2, NEW)}),
    "vacuous": ({}, {"src/lib.rs": library(2, OLD + check("new", "f() < 3"))}),
    "onlytests": ({}, {"src/lib.rs": library(1, OLD + check("new", "f() == 1"))}),
    "crashes": ({}, {"src/lib.rs": library(2, CRASHES + OLD)}),
    "documented": ({}, {"src/lib.rs": library(2, OLD, EXAMPLE)}),
    "newname": (
        {"tests/old.rs": check("old", "newname::f() > 0")},
        {
            "src/lib.rs": library(1, OLD, "pub fn g(n: u8) -> u8 {\n    n\n}\n\n"),
            "tests/new.rs": check("new", "newname::g(2) == 2"),
            "tests/old.rs": check("old", "newname::f() == 1"),
        },
    ),
    "fixture": (
        {"tests/read.rs": READS, "tests/data/n.txt": "x"},
        {"src/lib.rs": library(2, OLD), "tests/data/n.txt": "xx"},
    ),
    "builtpath": (
        {
            "Cargo.toml": manifest("builtpath", "[lib]\ndoctest = false\n"),
            "tests/read.rs": check("mentions", '"n.txt" > ""')
            + READS.replace("fixture", "builtpath").replace('"tests/data/n.txt"', 'format!("tests/data/{}.txt", "n")'),
            "tests/data/n.txt": "x",
        },
        {"src/lib.rs": library(2, OLD), "tests/data/n.txt": "xx"},
    ),
    "gated": (
        {"Cargo.toml": manifest("gated", "[features]\nextra = []\n")},
        {"src/lib.rs": library(2, OLD + '    #[cfg(feature = "extra")]\n' + NEW)},
    ),
    "newfeature": (
        {"tests/old.rs": check("old", "true")},
        {
            "Cargo.toml": manifest("newfeature", "[features]\nextra = []\n"),
            "src/lib.rs": library(2, OLD + '    #[cfg(feature = "extra")]\n' + NEW),
            "tests/old.rs": check("old", "newfeature::f() > 0"),
        },
    ),
    "cut": ({}, {"src/lib.rs": library(2, OLD + check("new", "f() == 2 && { std::process::abort() }"))}),
    "brokenbase": ({"src/lib.rs": library("missing", OLD)}, {"src/lib.rs": library(2, OLD + NEW)}),
    "imported": (
        {},
        {"src/lib.rs": library(2, OLD + check("new", "max(f(), 2) == 2"), "pub use std::cmp::max;\n")},
    ),
    "ownharness": (
        {
            "Cargo.toml": manifest("ownharness", '[[test]]\nname = "own"\nharness = false\n'),
            "tests/own.rs": "fn main() {}",
        },
        {"src/lib.rs": library(2, OLD), "tests/own.rs": "fn main() { assert_eq!(ownharness::f(), 2) }"},
    ),
}


@pytest.fixture(scope="module")
def mined(new_cli, tmp_path_factory):
    files = {"Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n'}
    for name, (before, _) in CASES.items():
        own = {"Cargo.toml": manifest(name), "src/lib.rs": library(1, OLD)} | before
        files |= {f"crates/{name}/{path}": text for path, text in own.items()}
    repo = Builder(tmp_path_factory.mktemp("rust") / "calc", files)
    for number, (name, (_, change)) in enumerate(CASES.items(), 1):
        marked = {path: text.replace("    2\n", f"    {number + 2} - {number}\n") for path, text in change.items()}
        repo.squash(number, {f"crates/{name}/{path}": text for path, text in marked.items()}, title=f"Fix {name}")
    cli = new_cli()
    records = cli.mine(repo, "--stop-after", "build", code=None)
    return cli, {name: records[number] for number, name in enumerate(CASES, 1)}


@pytest.mark.parametrize(
    ("case", "failing", "passing"),
    [
        ("inline", ["lib::tests::new"], ["lib::tests::old"]),
        ("first", ["lib::tests::new"], []),
        ("crashes", ["lib::tests::aborts", "lib::tests::exits"], ["lib::tests::loud", "lib::tests::old"]),
        ("documented", ["doc::src/lib.rs f #1"], []),
        ("newname", ["test/new::new"], ["test/old::old"]),
        ("fixture", ["test/read::reads"], []),
        ("builtpath", ["test/read::reads"], ["lib::tests::old", "test/read::mentions"]),
        ("gated", ["lib::tests::new"], ["lib::tests::old"]),
        ("newfeature", ["lib::tests::new"], ["lib::tests::old", "test/old::old"]),
        ("ownharness", ["test/own::main"], []),
    ],
)
def test_each_test_has_its_own_result(mined, case, failing, passing):
    record = mined[1][case]
    assert record["fail_to_pass"] == [f"{case}/{it}" for it in failing], record["detail"]
    assert record["pass_to_pass"] == [f"{case}/{it}" for it in passing]


def test_a_change_that_fixes_nothing_is_dropped(mined):
    assert [mined[1][name]["reason"] for name in ("vacuous", "onlytests")] == ["vacuous", "no-source"]


def test_a_test_does_not_fail_for_lack_of_an_import_that_came_with_the_solution(mined):
    assert mined[1]["imported"]["reason"] == "vacuous"


def test_a_cut_report_or_a_base_that_does_not_build_gives_no_task(mined):
    cut, base = mined[1]["cut"], mined[1]["brokenbase"]
    assert cut["reason"] == "broken" and "ended the test program" in cut["detail"]
    assert base["status"] == "error" and "cannot find value `missing`" in base["detail"]


def test_a_hang_on_the_solution_is_an_error(tmp_path, toolchain_cache):
    base = {"Cargo.toml": manifest("calc"), "src/lib.rs": library(1, OLD)}
    change = {"src/lib.rs": library(2, OLD + check("loops", "{ while f() == 2 { std::thread::park() } true }"))}
    with pytest.raises(StepError, match=r"(?s)no progress.*loops"):
        proven(tmp_path, toolchain_cache, base, change, {"tests": {"test_timeout": 8}})


def test_the_prompt_names_what_the_tests_need_to_compile(mined):
    assert "pub fn g(n: u8) -> u8" in mined[1]["newname"]["prompt"]


def test_the_fix_and_its_test_come_apart_inside_one_file(mined):
    cli, records = mined
    (shown,) = cli.json("show", records["inline"]["id"])
    assert shown["source_files"] == shown["test_files"] == ["crates/inline/src/lib.rs"]
    assert "fn new" in shown["tests"] and "fn new" not in shown["solution"]
    assert "+    3 - 1" in shown["solution"] and "3 - 1" not in shown["tests"]


CORE = manifest("core1", '[dependencies]\nitoa = "1"\n')
TASK = {
    "Cargo.toml": '[workspace]\nmembers = ["core", "user", "apart"]\nresolver = "2"\n',
    "core/Cargo.toml": CORE,
    "core/src/lib.rs": library(1, OLD, "pub const G: u8 = 7;\n"),
    "user/Cargo.toml": manifest("user", '[dependencies]\ncore1 = { path = "../core" }\n[lib]\ndoctest = false\n'),
    "user/src/lib.rs": check("user", "core1::G == 7"),
    "apart/Cargo.toml": manifest("apart"),
    "apart/src/lib.rs": check("apart", "true"),
}
FIXED = library(2, OLD, "pub const G: u8 = 7;\n")


@pytest.fixture(scope="module")
def task(tmp_path_factory, toolchain_cache):
    change = {
        "core/src/lib.rs": library(
            2, OLD + check("new", 'f() == 2 && hex::encode("a") == "61"'), "pub const G: u8 = 7;\n"
        ),
        "core/Cargo.toml": CORE + '[dev-dependencies]\nhex = "0.4"\n',
    }
    return proven(tmp_path_factory.mktemp("task"), toolchain_cache, TASK, change)


def test_the_full_proof_runs_dependent_packages_and_no_others(task):
    assert task.proof.fail_to_pass == ("core1/lib::tests::new",)
    assert task.proof.pass_to_pass == ("core1/lib::tests::old", "user/lib::user")


def test_without_a_lock_versions_are_as_of_the_merge(task):
    (environment,) = task.task.environments
    assert environment.origin == "the newest on 2026-03-01"
    assert environment.packages == ("hex@0.4.3", "itoa@1.0.17")


REWRITES = """fn main() {
    let source = std::fs::read_to_string("../user/src/lib.rs").unwrap();
    std::fs::write("../user/src/lib.rs", source.replace("== 7", "== 8")).unwrap();
}"""


def test_a_fix_that_breaks_another_package_fails_even_if_it_rewrites_that_ones_tests(task):
    breaks = {"core/src/lib.rs": FIXED.replace("= 7", "= 8")}
    assert task.grade(breaks).failed == ("user/lib::user",)
    assert task.grade(breaks | {"core/build.rs": REWRITES}).verdict in ("fail", "tampered")


def test_an_agent_builds_offline_on_compiled_dependencies_and_can_add_those_of_the_solution(task):
    for crate in task.host.shared("rust").glob("crates/*/itoa-1.0.17"):
        shutil.rmtree(crate.with_name("hex-0.4.3"))  # as on a machine that has only the bundle
    done = in_workspace(task, "echo 'hex = \"0.4\"' >> core/Cargo.toml; cargo test --lib -p core1")
    assert (done.code, "test tests::old ... ok" in done.log) == (0, True), done.log
    assert "Compiling hex v0.4.3" in done.log and "Compiling itoa" not in done.log


def test_a_patch_cannot_have_the_grader_download_a_later_release_of_the_project(tmp_path, toolchain_cache):
    base = {"Cargo.toml": manifest("cfg-if"), "src/lib.rs": library(1, OLD)}
    own = proven(tmp_path, toolchain_cache, base, {"src/lib.rs": library(2, OLD + NEW)}, in_full=False)
    grade = own.grade(
        {"Cargo.toml": manifest("cfg-if", '[dependencies]\nfixed = { package = "cfg-if", version = "1" }')}
    )
    assert grade.verdict == "fail"
    assert "release of the project itself" in grade.failures["cfg-if/lib::tests::new"]
