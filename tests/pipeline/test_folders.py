import pytest

from mine_prs.pipeline import folders
from mine_prs.pipeline.errors import Problem


def test_what_a_killed_export_left_is_removed_but_not_what_a_live_one_is_writing(tmp_path):
    out = tmp_path / "out"
    for parent in (tmp_path, out):
        (parent / f"{folders.PARTIAL}killed/new").mkdir(parents=True)
    with folders.filled(out) as fresh:
        (fresh / "file").write_text("whole")
        with pytest.raises(Problem, match="not an empty folder"), folders.filled(out):
            pass
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")) == ["out", "out/file"]
