import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.pipeline.vet.case import Case
from mine_prs.pipeline.vet.damage import damages
from mine_prs.pipeline.vet.diffs import hunks
from mine_prs.pipeline.vet.leaks import leaks
from mine_prs.pipeline.vet.rewording import renamed, reworded
from mine_prs.pipeline.vet.verdicts import audit, faults_of_draft
from mine_prs.pipeline.vet.welds import suspects
from tests.pipeline.vet.patches import patch

LANGUAGES = {
    "a.py": ('def _clamp(n):\n    raise ValueError("size is out of range")\n', "_clamp"),
    "a.go": ('func clampSize(n int) error {\n\treturn errors.New("size is out of range")\n}\n', "clampSize"),
    "a.rs": ('fn clamp_size(n: u8) {\n    panic!("size is out of range");\n}\n', "clamp_size"),
    "a.ts": ("export function clampSize(n: number) {\n  throw new Error('size is out of range')\n}\n", "clampSize"),
    "a.js": ("function clampSize(n) {\n  throw new Error(`size is out of range: ${n}`)\n}\n", "clampSize"),
    "A.java": (
        'class A {\n  private int clampSize(int n) {\n    throw new Error("size is out of range");\n  }\n}\n',
        "clampSize",
    ),
    "A.kt": ('private fun clampSize(n: Int) {\n  error("size is out of range")\n}\n', "clampSize"),
    "A.scala": ('def clampSize(n: Int): Int = {\n  sys.error("size is out of range")\n}\n', "clampSize"),
}


def demands(prompt, solution, tests):
    return {(it.kind, it.what) for it in suspects(Case.of(prompt, solution, tests))}


@pytest.mark.parametrize("path", LANGUAGES)
def test_a_new_name_and_message_are_suspects_until_the_prompt_gives_them(path):
    source, name = LANGUAGES[path]
    solution, tests = patch(path, "", source), patch(f"tests/{path}", "", f'check({name}(9), "is out of range")\n')
    assert demands("Refuse large sizes", solution, tests) == {("name", name), ("message", "is out of range")}
    assert demands(f"`{name}` says: Size is out of range.", solution, tests) == set()


@pytest.mark.parametrize("path", LANGUAGES)
def test_a_new_function_is_emptied_in_every_language(path):
    source, name = LANGUAGES[path]
    (damage,) = damages(hunks(patch(path, "", source)), [], {path: source.encode()})
    assert damage.what == f"the new function `{name}` emptied"
    assert damage.content != source.encode()


def test_comments_docstrings_and_a_tests_own_helpers_are_no_weld():
    solution = patch(
        "a.py", "", 'def _clamp(n):\n    """Size is out of range here."""\n    return n  # never too large\n'
    )
    tests = patch(
        "test_a.py", "", 'def _clamp():\n    assert f() == "size is out of range"  # never too large\n_clamp()\n'
    )
    assert demands("Fix it", solution, tests) == set()


def test_a_mock_of_what_only_this_solution_calls_and_an_order_of_calls_are_suspects():
    solution = patch("a.py", "x = find(name)\n", "x = shutil.which(name)\n")
    tests = patch("test_a.py", "", 'monkeypatch.setattr("shutil.which", spy)\nspy.assert_has_calls([a, b])\n')
    assert {kind for kind, _ in demands("Find programs", solution, tests)} == {"mock", "order"}


SOLUTION = patch(
    "a.py",
    "def total(rows):\n    return sum(rows)\n",
    "def total(rows):\n    return math.fsum(_as_number(row) for row in rows)\n\n\n"
    "def _as_number(row):\n    return float(row)\n",
)


@pytest.mark.parametrize(
    ("prompt", "leak"),
    [
        ("Do `return math.fsum( _as_number(row) for row in rows )`", "new lines"),
        ("Add a helper _as_number.", "private to the solution"),
        ("Fix it by calling `math.fsum`.", "says how"),
        ("See https://example.com/o/r/pull/7", "links to a change"),
        ("`total([0.1] * 10)` loses precision, as `return sum(rows)` does. It should be 1.0.", None),
    ],
)
def test_leaks(prompt, leak):
    found = [flag.evidence for flag in leaks(Case.of(prompt, SOLUTION, ""))]
    assert leak in found[0] if leak else not found


def test_one_weak_sign_is_no_flag_and_two_are():
    solution = patch("a.py", "x = 1\n", "x = 2\n")
    one = "assert render() == 'a long line of expected output'\n"
    assert audit(Case.of("Fix it", solution, patch("test_a.py", "", one))) == []
    (flag,) = audit(Case.of("Fix it", solution, patch("test_a.py", "", one + "assert page._rows\n")))
    assert (flag.kind, flag.file, "`_rows`" in flag.evidence) == ("welded", "test_a.py", True)


def test_hunks_that_change_no_behaviour_are_not_undone():
    gap = "\n" * 9
    old = f"def f(a):\n    return a\n{gap}def unused():\n    pass\n{gap}def g():\n    return 1\n{gap}X = 1\n"
    new = f'def f(a: int) -> int:\n    """Doc."""\n    return a  # same\n{gap}{gap}def g():\n    return 2\n{gap}X = 2\n'
    found = damages(hunks(patch("a.py", old, new)), [], {"a.py": new.encode()})
    assert {it.content.decode() for it in found} == {new.replace("return 2", "return 1"), new.replace("X = 2", "X = 1")}


def test_a_message_is_reworded_across_lines_and_placeholders():
    solution = patch("a.py", "", 'fail(f"value {x!r} must"\n     f" be small")\n')
    assert '+fail(f"value {x!r} has to"\n+     f" be small")' in reworded(solution, "value must be small")


def test_a_quoted_path_is_read():
    text = '--- /dev/null\n+++ "b/t\\303\\251 x.py"\t\n@@ -0,0 +1 @@\n+a\n'
    assert [hunk.path for hunk in hunks(text)] == ["té x.py"]


CODE = st.lists(st.sampled_from(["name", "def ", '"""', '"', "'", "`", "(", "#", "/*", "\n", " ", "\\", "é", "="])).map(
    "".join
)


@given(CODE, CODE, CODE, st.sampled_from(["a.py", "a.ts"]))
def test_any_code_can_be_read_and_renaming_touches_only_added_lines(old, new, prompt, path):
    text = patch(path, old + "\n", new + "\n")
    audit(Case.of(prompt, text, text))
    pairs = zip(hunks(text), hunks(renamed(text, "name")), strict=True)
    assert all(before.marked("- ") == after.marked("- ") for before, after in pairs)


def test_a_draft_that_says_next_to_nothing_is_underspecified():
    prompt = "## Problem\n\nadd\n\n## Goal\n\nadd\n\n## Constraints\n\n- Keep all other behaviour as it is."
    assert [flag.kind for flag in faults_of_draft(Case.of(prompt, SOLUTION, ""))] == ["underspecified"]
