import pytest

from mine_prs.curation import json_rows
from mine_prs.curation.bench.editing import for_box
from mine_prs.evaluation.report.attempts_csv import read_attempts
from mine_prs.pipeline import settings
from mine_prs.pipeline.errors import Problem


def results(agents, tasks):
    return "agent,task,passed,cost_usd\n" + "".join(f"a{at % agents},t{at % tasks},1,1\n" for at in range(tasks))


@pytest.mark.parametrize(
    ("read", "under", "over", "words"),
    [
        (settings.load, "#" * 2**20, "#" * (2**20 + 1), "over 1 MB"),
        (read_attempts, results(500, 500), results(501, 501), "501 agents"),
        (read_attempts, results(500, 10_000), results(500, 10_001), "10,001 tasks"),
        (lambda file: for_box("a-1", "t.py", file.read_bytes()), "#" * (4 << 20), "#" * ((4 << 20) + 1), "over 4 MB"),
    ],
    ids=["settings", "agents", "pairs", "text box"],
)
def test_a_file_at_a_limit_is_read_and_one_past_it_refused(tmp_path, read, under, over, words):
    (file := tmp_path / "file").write_text(under)
    assert read(file)
    file.write_text(over)
    with pytest.raises(Problem, match=words):
        read(file)


def test_the_limit_on_json_is_for_a_line_or_a_list_and_not_for_a_file_of_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "MOST_CHARS", 20)
    (file := tmp_path / "file").write_text('{"a": 1}\n' * 9)
    assert len(list(json_rows.rows(file))) == 9
    for text in ("[\n" + "1,\n" * 9 + "1]", f'{{"a": "{"x" * 20}"}}'):
        file.write_text(text)
        with pytest.raises(Problem, match="in one piece"):
            list(json_rows.rows(file))
