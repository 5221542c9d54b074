from tests.builder import write


def test_gc_removes_leftovers_then_what_is_cheapest_to_make_and_nothing_that_was_paid_for(cli, tmp_path):
    kept = ["cache/llm/answer", "vaults/a.git/x", "benchmarks/v1/x", "attempts/1/trace"]
    cheap, dear = "cache/sites/a/0/tree/x", "cache/toolchains/python/x"
    home = tmp_path / "home"
    write(home, dict.fromkeys([*kept, cheap, dear, "cache/tmp/crash/x"], b"x" * 10**6))

    def left_after(gigabytes):
        cli("gc", "--max-gb", gigabytes, "--home", home)
        return {str(path.relative_to(home)) for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"}

    assert left_after(1) == {*kept, cheap, dear}
    assert left_after(0.0015) == {*kept, dear}
    assert left_after(0) == set(kept)


def test_gc_keeps_away_from_caches_in_use(cli):
    from mine_prs.curation.home import Home

    assert Home.at(cli.home).cache.is_dir()
    assert "Another command" in cli("gc", code=1).stderr
