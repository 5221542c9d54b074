import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.prompts.scrub import scrub


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("It crashes (#12).\n\nFixes #3, #4 and org/repo#5.", "It crashes."),
        ("See [the report](https://example.com/1) for f()", "See the report for f()"),
        ("Broken by 1a2b3c4d5e, see GH-77\n\nCo-authored-by: A <a@example.com>", "Broken by,"),
        ("<!-- template -->\n- [x] Added tests\nWrong sum", "Wrong sum"),
        ("Do it so:\n```diff\n-a\n+b\n```", "Do it so:"),
        ("Use this:\n    return first + second", "Use this:"),
        ("A defaced 12345678 stays", "A defaced 12345678 stays"),
    ],
)
def test_what_leads_to_the_solution_is_taken_out(text, clean):
    assert scrub(text, 4321, "+    return first + second\n") == clean


@given(st.lists(st.sampled_from(["#4321", "PR 4321", "https://example.com/pull/4321", "4321", "word", "\n", "(", ")"])))
def test_the_pull_requests_number_never_survives(parts):
    assert "4321" not in scrub(" ".join(parts), 4321, "")
