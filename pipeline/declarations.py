"""The functions, types and members that a file declares, in the languages that use braces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from .grammars import language_of, parse, text, walk

_FUNCTIONS = {
    "function_declaration", "method_declaration", "constructor_declaration", "method_elem", "function_item",
    "function_signature_item", "function_definition", "method_definition", "method_signature",
    "abstract_method_signature", "generator_function_declaration", "function_signature", "macro_definition",
}  # fmt: skip
_TYPES = {
    "type_spec", "type_alias", "struct_item", "enum_item", "trait_item", "union_item", "type_item", "class_declaration",
    "abstract_class_declaration", "interface_declaration", "enum_declaration", "record_declaration",
    "annotation_type_declaration", "type_alias_declaration", "object_declaration", "class_definition",
    "object_definition", "trait_definition", "enum_definition", "type_definition",
}  # fmt: skip
_VALUES = {
    "const_spec", "var_spec", "field_declaration", "const_item", "static_item", "enum_variant", "enum_constant",
    "constant_declaration", "variable_declarator", "public_field_definition", "field_definition", "property_signature",
    "property_declaration", "enum_entry", "val_definition", "var_definition", "val_declaration", "simple_enum_case",
    "full_enum_case",
}  # fmt: skip
_SCOPES = {"impl_item", "mod_item"}
_BODIES = {"function_body", "class_body", "enum_class_body", "field_declaration_list"}
_INERT = {"comment", "line_comment", "block_comment", "multiline_comment", ",", ";"}
_WORD = re.compile(r"[^\W\d][\w$]*")


@dataclass(frozen=True)
class Declaration:
    name: str
    owner: str
    """The types and modules around it, dotted."""
    kind: str
    """`function`, `type` or `value`."""
    public: bool
    node: Node

    @property
    def key(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name

    @cached_property
    def body(self) -> Node | None:
        node = self.node.child_by_field_name("value") or self.node
        found = node.child_by_field_name("body") or (node if node != self.node else None)
        return found or next((child for child in node.children if child.type in _BODIES), None)

    @property
    def signature(self) -> str:
        """How it is declared, on one line, with no body and no value."""
        end = self.body.start_byte if self.body else self.node.end_byte
        head = (self.node.text or b"")[: end - self.node.start_byte].decode(errors="replace")
        if self.kind == "value" and not self.body:
            head = re.split(r"\s=\s", head)[0]
        elif self.node.type == "type_spec":
            head = "type " + head.partition("{")[0]
        head = " ".join(re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", head).split())
        return head.removesuffix("=>").rstrip(" =;")

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        """Equal for two versions that differ only in comments and layout."""
        return tokens(self.node)


def words(source: str) -> set[str]:
    return set(_WORD.findall(source))


def tokens(node: Node) -> tuple[str, ...]:
    found, stack = [], [node]
    while stack:
        if (node := stack.pop()).type in _INERT:
            continue
        if node.child_count and "string" not in node.type:
            stack.extend(reversed(node.children))
        else:
            found.append(text(node))
    return tuple(found)


def _name(node: Node) -> str:
    for field in ("name", "pattern", "property"):
        if found := node.child_by_field_name(field):
            return text(found)
    inner = node.child_by_field_name("declarator")
    inner = inner or next((child for child in node.children if child.type == "variable_declaration"), None)
    first = inner or next((child for child in node.children if child.type == "identifier"), None)
    return next(iter(_WORD.findall(text(first))), "")


def _is_public(language: str, node: Node, name: str, inherited: bool) -> bool:
    if language == "go":
        return name[:1].isupper()
    marks = " ".join(text(child) for child in node.children if "modifier" in child.type)
    if language == "rust":
        return inherited or marks.startswith("pub")
    if language in ("javascript", "typescript") and not inherited:
        around = (node.parent, node.parent.parent if node.parent else None)
        return any(it and it.type == "export_statement" for it in around)
    return "private" not in marks and not name.startswith("#")


def _within(node: Node, language: str, owner: str, inherited: bool) -> Iterator[Declaration]:
    for child in node.named_children:
        kind = "function" if child.type in _FUNCTIONS else "type" if child.type in _TYPES else "value"
        if child.type in _SCOPES:
            scope = next(iter(_WORD.findall(text(child.child_by_field_name("type")))), "") or _name(child)
            yield from _within(child, language, _dotted(owner, scope), child.child_by_field_name("trait") is not None)
        elif kind == "value" and child.type not in _VALUES:
            if not child.type.endswith(("expression", "expression_statement", "block", "initializer")):
                yield from _within(child, language, owner, inherited)
        elif name := _name(child):
            receiver = child.child_by_field_name("receiver")
            types = [text(it) for it in walk(receiver) if it.type == "type_identifier"] if receiver else []
            yield Declaration(
                name, types[0] if types else owner, kind, _is_public(language, child, name, inherited), child
            )
            if kind == "type":
                open_members = language != "rust" or child.type in ("trait_item", "enum_item")
                yield from _within(child, language, _dotted(owner, name), open_members)


def _dotted(owner: str, name: str) -> str:
    return f"{owner}.{name}" if owner else name


def declarations(path: str, source: bytes) -> list[Declaration]:
    """In the order of the file; none for another language. Overloads share a key. Locals are left out."""
    language = language_of(path)
    return list(_within(parse(path, source), language, "", False)) if language and language != "python" else []


def changed(path: str, old: bytes, new: bytes) -> list[Declaration]:
    """Those of `new` that `old` lacks, or has with other code. A type changes with any of its members."""
    before: dict[str, list[Declaration]] = {}
    for it in declarations(path, old):
        before.setdefault(it.key, []).append(it)
    return [
        it
        for it in declarations(path, new)
        if not any(was.node.text == it.node.text or was.tokens == it.tokens for was in before.get(it.key, ()))
    ]
