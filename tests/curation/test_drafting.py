import sys

from tests.builder import FIX, SINCE, TEST
from tests.prompts.provider import drafted, provider, refused, said


def aim(cli, server):
    (cli.cwd / "empty").mkdir()
    cli.env = {"OPENAI_BASE_URL": server.address, "OPENAI_API_KEY": "dummy-key", "HOME": str(cli.cwd / "empty")}
    cli.env["NO_PROXY"] = cli.env["no_proxy"] = "127.0.0.1"


def test_a_model_is_asked_only_when_named_and_never_overwrites_a_person(cli, repo):
    repo.squash(1, FIX | TEST)
    with provider(said("no JSON")) as server:
        cli.mine(repo, "--stop-after", "build")
        aim(cli, server)
        template = cli.mine(repo, "--stop-after", "vet")[1]["prompt"]
        assert "--model" in cli("draft", 1, code=2).stderr
        assert server.requests == []

        mining = ("--repo", repo.path, "--since", SINCE, "--model", "gpt-4o-mini")
        err = cli(*mining).stderr
        assert 0 <= err.index("Likely cost: about $") < err.index("keeps its template draft")
        assert cli.json("show", 1)[0]["prompt"] == template

        server.script = [refused(401)]
        assert "OPENAI_API_KEY" in cli("draft", 1, "--model", "gpt-4o-mini", code=1).stderr

        server.script, server.requests = [drafted("Just write `return a + b` there.")], []
        cli(*mining)
        it = cli.json("show", 1)[0]
        assert (it["prompt_by"], it["revision"], len(server.requests)) == ("llm:gpt-4o-mini", 2, 3)
        assert [flag["kind"] for flag in it["flags"]] == ["leak"]

        # An address from settings, which may be a stranger's, does not get the OpenAI key.
        (repo.path / "mine-prs.toml").write_text(f'[llm]\nmodel = "local"\nbase_url = "{server.address}"\n')
        server.script = [drafted()]
        assert "price is unknown" in cli("draft", 1).stderr
        assert "dummy-key" not in server.requests[-1]["key"]
        assert cli.json("show", 1)[0]["flags"] == []

        cli("edit", 1, env={"EDITOR": f"{sys.executable} -c \"import sys; open(sys.argv[1], 'w').write('Mine')\""})
        server.requests = []
        assert "a person edited" in cli("draft", 1).stderr
        assert (cli.json("show", 1)[0]["prompt"], server.requests) == ("Mine", [])


def test_a_users_template_is_used_and_a_broken_one_stops_the_run_at_once(cli, repo):
    repo.squash(1, FIX | TEST)
    (repo.path / "mine-prs.toml").write_text('[llm]\ntemplates = "prompts"\n')
    (repo.path / "prompts").mkdir()
    (repo.path / "prompts/task.md.jinja").write_text("Ours:\n{{ problem }")
    assert "task.md.jinja, line 2" in cli("--repo", repo.path, "--since", SINCE, code=2).stderr
    (repo.path / "prompts/task.md.jinja").write_text("Ours:\n{{ problem }}")
    assert cli.mine(repo, "--stop-after", "build")[1]["prompt"] == "Ours:\nFix addition"
