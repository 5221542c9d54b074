import pytest

from mine_prs.pipeline.declarations import changed, declarations

SAMPLES = {
    "a.go": (
        "package a\nconst Max = 3\ntype T struct {\n N int\n m int\n}\nfunc (t *T) Get(i int) int { x := 1; return x }",
        {"Max": "Max", "T": "type T struct", "T.N": "N int", "T.Get": "func (t *T) Get(i int) int"},
    ),
    "a.rs": (
        "pub enum E { A }\npub struct S { n: u8 }\nimpl S { pub fn get(&self) -> u8 { 1 } fn own() {} }",
        {"E": "pub enum E", "E.A": "A", "S": "pub struct S", "S.get": "pub fn get(&self) -> u8"},
    ),
    "a.ts": (
        "export const f = (a: number): string => { return 's' }\nconst g = 1\n"
        "export class C { private p = 1; get(a: T): T { return a } }",
        {"f": "f = (a: number): string", "C": "class C", "C.get": "get(a: T): T"},
    ),
    "A.java": (
        "public class A { private int p; static final int N = 2; public int get(int i) { int x = 1; return x; } }",
        {"A": "public class A", "A.N": "static final int N", "A.get": "public int get(int i)"},
    ),
    "a.kt": (
        "class A {\n  private val p = 1\n  fun get(i: Int): Int { return i }\n}\n",
        {"A": "class A", "A.get": "fun get(i: Int): Int"},
    ),
    "a.scala": (
        "object A {\n  private val p = 1\n  def get(i: Int): Int = i\n}\n",
        {"A": "object A", "A.get": "def get(i: Int): Int"},
    ),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_public_declarations_have_signatures_without_bodies(path):
    source, public = SAMPLES[path]
    assert {it.key: it.signature for it in declarations(path, source.encode()) if it.public} == public


def test_comments_and_layout_are_no_change():
    old = b"package a\nfunc A() { f(1) }\nfunc B() { f(1) }\n"
    new = b"package a\nfunc A() {\n// why\nf( 1 )\n}\nfunc B() { f(2) }\n"
    assert [it.name for it in changed("a.go", old, new)] == ["B"]
