import json

import pytest

from tests.pipeline.vet.patches import patch

WELDED = {
    "instance_id": "calc-1",
    "problem_statement": "Halving 3 gives 1. It should be refused, naïvely.",
    "patch": patch("calc.py", "x = 1\n", 'x = 1\nraise Odd("cannot halve an odd number")\n'),
    "test_patch": patch("test_calc.py", "", 'assert "an odd number" in said\n'),
}
FAIR = WELDED | {"instance_id": "calc-2", "problem_statement": "Say: cannot halve an odd number"}


@pytest.mark.parametrize(
    "text",
    [
        f"{json.dumps(WELDED)}\n{json.dumps(FAIR)}",
        f"\ufeff{json.dumps(WELDED, ensure_ascii=False)}\r\n\r\n{json.dumps(FAIR)}\r\n",
        json.dumps([WELDED, FAIR]),
        json.dumps([WELDED, FAIR], indent=2),
        json.dumps({"calc-1": WELDED, "calc-2": FAIR}, indent=2),
    ],
    ids=["lines", "windows", "array", "indented", "by id"],
)
def test_every_spelling_of_a_file_gives_the_same_flags(cli, text):
    (cli.cwd / "tasks").write_bytes(text.encode())
    found = [(it["instance_id"], [(f["kind"], f["line"]) for f in it["flags"]]) for it in cli.json("audit", "tasks")]
    assert found == [("calc-1", [("welded", 1)]), ("calc-2", [])]


def test_a_bad_row_is_reported_by_number_and_the_rest_go_on(cli):
    rows = [WELDED, 7, {"instance_id": "x"}, WELDED | {"patch": "--- a/x\n+++ b/x\n@@ -1,9 +1,9 @@\n+a\n"}, FAIR]
    (cli.cwd / "tasks").write_text("\n".join(['{"broken', *map(json.dumps, rows), "[" * 100_000]))
    done = cli("audit", "tasks", "--json", code=1)
    assert [json.loads(line)["instance_id"] for line in done.stdout.splitlines()] == ["calc-1", "calc-2"]
    assert [line.split()[1] for line in done.stderr.splitlines() if line.startswith("Line")] == list("13457")
    assert "`problem_statement`" in done.stderr


@pytest.mark.parametrize(
    ("data", "why"), [(b"", "holds no task"), (b"PAR1\xff\xfe", "not UTF-8"), (b"[{},", "not JSON")]
)
def test_a_file_without_tasks_says_why(cli, data, why):
    (cli.cwd / "tasks").write_bytes(data)
    assert why in cli("audit", "tasks", code=1).stderr
