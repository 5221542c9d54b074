import json


def log(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))


def test_each_kind_of_log_gives_asks_sized_by_their_calls_to_the_model(cli, tmp_path):
    result = {"type": "user", "message": {"content": [{"type": "tool_result"}]}}
    replies = [{"type": "assistant", "message": {"id": f"m{at}"}} for at in range(8)]
    turns = [event for reply in replies for event in (reply, reply, result)]
    log(tmp_path / "claude.jsonl", [{"type": "user", "message": {"content": "Fix it"}}, *turns] * 2)
    counts = [{"type": "token_count", "info": {"total_token_usage": at // 2}} for at in range(60)]
    log(tmp_path / "codex.jsonl", [{"type": "event_msg", "payload": it} for it in ({"type": "user_message"}, *counts)])
    log(tmp_path / "gateway.jsonl", [{"input_tokens": 1, "output_tokens": 1}] * 41)

    assert cli.json("workload", tmp_path) == [{"asks": 4, "low": 0.5, "medium": 0.25, "high": 0.25}]


def test_a_file_that_is_no_log_is_named(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("Hello\n")
    assert "notes.txt" in cli("workload", tmp_path / "notes.txt", code=1).stderr
