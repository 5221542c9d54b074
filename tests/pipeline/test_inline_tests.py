"""Tests inside Rust source files, and the manifests' say in what runs. No toolchain is needed."""

import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.pipeline.git import Entry, Repo, Tree
from mine_prs.pipeline.inline_tests import graft
from mine_prs.pipeline.records import PathSettings, Task
from mine_prs.pipeline.split import split, with_edited_tests
from mine_prs.pipeline.toolchains import go, rust
from mine_prs.pipeline.trial import tree_under_test


def lib(code, test=None, example=None, end="\n"):
    docs = f"/// Gives it.\n/// ```\n/// assert_eq!(f(), {example});\n/// ```\n" if example else ""
    module = f"\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn t() {{ check({test}) }}\n}}\n" if test else ""
    return f'{docs}#[inline]\npub fn f() -> u8 {{\n    g("#[cfg(test)] }}", {code})\n}}\n{module}'.replace(
        "\n", end
    ).encode()


NUMBERS = st.none() | st.integers(1, 3)
PARTS = st.tuples(st.integers(1, 3), NUMBERS, NUMBERS)


@given(PARTS, PARTS, st.sampled_from(["\n", "\r\n"]))
def test_a_graft_has_the_code_of_one_file_and_the_tests_of_the_other(ours, theirs, end):
    assert graft(lib(*ours, end), lib(*theirs, end)) == lib(ours[0], *theirs[1:], end)


@given(st.text("#[]cfg(test) mod{}/!`\n;fn", max_size=60))
def test_any_file_grafted_with_itself_is_unchanged(source):
    assert graft(source.encode(), source.encode()) == source.encode()


def test_only_what_is_surely_for_tests_is_taken():
    code = b"#[cfg(not(test))]\nfn a() {}\n#[cfg(any(test, unix))]\nfn b() {}\nimpl X {\n    fn c() {}\n}\n"
    tests = (
        code.replace(b"}\n}", b"}\n    #[cfg(all(unix, test))]\n    fn d() {}\n}")
        + b"#[tokio::test]\nasync fn e() {}\n"
    )
    assert graft(tests, b"") == code
    assert graft(code, tests.replace(b"a() {}", b"a() { 1 }").replace(b"b() {}", b"b() { 1 }")) == tests


@pytest.fixture
def tree(tmp_path):
    repo = Repo.create(tmp_path / "r")

    def make(files):
        entries = {path: Entry("100644", repo.store(data)) for path, data in files.items()}
        return Tree(repo, repo.overlay(repo.text("mktree"), entries))

    return make


def task_of(base, merged):
    halves = split(base, merged, PathSettings())
    return Task(base=base.id, solution=halves.solution, tests=halves.tests, environments=())


def under_test(task, patched):
    repo = patched.repo
    return Tree(repo, tree_under_test(repo, task, repo.diff(task.base, patched.id)))


@pytest.mark.parametrize("before", [lib(1), lib(1, 1), lib(1, 1, 1)])
def test_restoring_tests_never_erases_the_fix(tree, before):
    task = task_of(tree({"src/lib.rs": before}), tree({"src/lib.rs": lib(2, 2, 2)}))
    assert under_test(task, tree({"src/lib.rs": lib(3, 3, 3)})).read("src/lib.rs") == lib(3, 2, 2)
    assert under_test(task, tree({"src/lib.rs": before})).read("src/lib.rs") == lib(1, 2, 2)


def test_tests_inside_new_code_stay_with_the_solution_and_never_run(tree):
    base, merged = tree({"src/lib.rs": lib(1, 1)}), tree({"src/lib.rs": lib(1, 2), "src/new.rs": lib(1, 1, 1)})
    task = task_of(base, merged)
    assert "new.rs" not in task.tests
    left = under_test(task, merged).read("src/new.rs")
    assert b"pub fn f" in left and b"check(" not in left and b"```" not in left


def test_an_example_stays_with_its_method_in_whichever_impl_block(tree):
    def block(name, example=None):
        return b"impl X {\n" + lib(1, example=example).replace(b"fn f", b"fn " + name) + b"}\n"

    task = task_of(tree({"src/lib.rs": block(b"f", 1)}), tree({"src/lib.rs": block(b"f", 2)}))
    patched = tree({"src/lib.rs": block(b"g") + block(b"f", 1)})
    assert under_test(task, patched).read("src/lib.rs") == block(b"g") + block(b"f", 2)


def test_a_renamed_module_takes_its_files_of_tests_and_its_snapshots(tree):
    def crate(name, code, test):
        return {
            "Cargo.toml": MANIFEST,
            "src/lib.rs": f"mod {name};\n".encode(),
            f"src/{name}.rs": lib(code) + b"#[cfg(test)]\nmod tests;\n",
            f"src/{name}/tests.rs": test,
            f"src/snapshots/a__{name}__t.snap": test,
        }

    task = task_of(tree(crate("old", 1, b"// 1")), tree(crate("old", 2, b"// 2")))
    found = under_test(task, tree(crate("new", 3, b"// mine")))
    record = {".moved-tests.json": b'{"a": {"new::": "old::"}}'}
    files = found.read_all(found.entries)
    assert files.pop("src/lib.rs").startswith(b"mod new;\n")
    assert files == {path: it for path, it in crate("new", 3, b"// 2").items() if path != "src/lib.rs"} | record


def test_tests_get_the_imports_that_the_patch_lacks_and_no_others(tree):
    tests = b"#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn t() { A::b(x.parse(), %d) }\n}\n"
    solution = b"use std::{fmt::Write as _, io::Read};\nuse self::inner::{parse, A, Unused};\n"
    task = task_of(tree({"src/lib.rs": lib(1) + tests % 1}), tree({"src/lib.rs": solution + lib(1) + tests % 2}))
    found = under_test(task, tree({"src/lib.rs": b"use other::Read;\n" + lib(1)})).read("src/lib.rs")
    assert re.findall(rb"use (\S+ as \w+);", found) == [b"std::fmt::Write as _", b"super::inner::A as A"]


def test_a_file_that_only_tests_compile_is_held_out_whatever_its_name(tree):
    root = b"#[cfg(test)]\nmod support;\nmod real;\n"
    base, merged = (tree({"src/lib.rs": root, "src/support.rs": lib(n), "src/real.rs": lib(n)}) for n in (1, 2))
    halves = split(base, merged, PathSettings())
    assert (halves.source_files, halves.test_files) == (["src/real.rs"], ["src/support.rs"])


def test_a_reviewer_edits_the_tests_of_a_source_file_and_not_its_fix(tree):
    base = tree({"src/lib.rs": lib(1, 1)})
    task = task_of(base, tree({"src/lib.rs": lib(2, 2)}))
    solution, tests = with_edited_tests(base, task.solution, task.tests, {"src/lib.rs": lib(2, 3)})
    assert base.repo.apply(base.id, tests) == tree({"src/lib.rs": lib(1, 3)}).id
    assert base.repo.apply(base.id, solution) == tree({"src/lib.rs": lib(2, 1)}).id
    assert with_edited_tests(base, task.solution, task.tests, {"src/lib.rs": lib(3, 3)}) is None


MANIFEST = b'[package]\nname = "a"\n'


@pytest.mark.parametrize(
    "edit",
    [
        b"autotests = false",
        b"[lib]\ntest = false",
        b"[lib]\nharness = false\ndoctest = false",
        b'[[test]]\nname = "it"\npath = "src/empty.rs"\nharness = false',
        b'[patch.crates-io]\npretty_assertions = { path = "fake" }',
        b"[profile.test]\noverflow-checks = false",
    ],
)
def test_a_cargo_manifest_keeps_its_honest_edits_and_loses_its_say_in_tests(edit):
    honest = b'\n[dependencies]\nitoa = "1"\n[features]\nnew = []\n'
    guarded = tomllib.loads(rust.guard("Cargo.toml", MANIFEST + edit + honest, lambda: MANIFEST).decode())
    assert {key: it for key, it in guarded.items() if it} == tomllib.loads((MANIFEST + honest).decode())


def test_cargos_settings_are_the_tasks():
    assert rust.guards("a/.cargo/config.toml")
    assert rust.guard(".cargo/config.toml", b'[target."cfg(all())"]\nrunner = "true"', lambda: None) is None


def test_go_mod_keeps_new_dependencies_and_loses_a_stand_in_for_an_old_one():
    trusted = b"module m\n\nrequire (\n\ta.com/assert v1.0.0\n)\n"
    honest = trusted + b"require b.com/new v1.0.0\nreplace b.com/new => ../new\n"
    assert go.guard("go.mod", honest + b"replace a.com/assert=>./fake\n", lambda: trusted) == honest
    assert go.guard("vendor/github.com/stretchr/testify/assert/a.go", b"fake", lambda: b"real") == b"real"
