"""What the prompt says that the held-out tests need in order to compile."""

from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.toolchains import rust
from mine_prs.pipeline.toolchains.jvm import MAVEN
from mine_prs.pipeline.toolchains.protocol import Change
from tests.builder import Builder

BEFORE = "#[derive(Debug)]\npub struct Sum(pub u8);\npub struct Other;\n"
AFTER = """#[derive(Clone, Debug)]
pub struct Sum(pub u8);
#[derive(Default)]
pub struct Other;
impl Drop for Sum { fn drop(&mut self) {} }
impl std::fmt::Display for Sum { fn fmt(&self, f: &mut Formatter) -> Result { write!(f, "{}", self.0) } }
fn zero() -> Sum { Sum(0) }
#[test]
fn prints() { assert_eq!(Sum(1).clone().to_string(), "1") }
#[cfg(test)]
mod tests {
    #[derive(Debug)]
    struct Fake;
    fn helper() -> Fake { super::zero(); Fake }
    #[test]
    fn starts() { helper(); }
}
"""


def changed(folder, before, after):
    made = Builder(folder / "made", before)
    made.commit("Change", after)
    return [Tree(Repo(made.path / ".git"), made.git("rev-parse", f"{it}^{{tree}}")) for it in ("HEAD~", "HEAD")]


def test_a_name_that_only_a_comment_in_the_tests_has_is_left_out(tmp_path):
    after = {
        "Calc.java": "class Calc { int carry; int add() { return carry; } }",
        "CalcTest.java": "class CalcTest {\n  // with a carry\n  void adds() { new Calc().add(); }\n}",
    }
    change = Change("", *changed(tmp_path, {"Calc.java": "class Calc {}"}, after), ["Calc.java"], ["CalcTest.java"])
    assert MAVEN.interface(change) == [("Calc.java", "Calc: int add()")]


def test_rusts_has_the_traits_that_tests_need_and_none_of_the_tests_own_names(tmp_path):
    before = {"Cargo.toml": '[package]\nname = "calc"\n', "src/lib.rs": BEFORE}
    base, merged = changed(tmp_path, before, {"src/lib.rs": AFTER})
    assert [line for _, line in rust.interface(Change("", base, merged, ["src/lib.rs"], ["src/lib.rs"]))] == [
        "fn zero() -> Sum",
        "impl Clone for Sum",
        "impl std::fmt::Display for Sum",
    ]
