"""Reads and mends pom.xml files."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from xml.dom.minidom import Element, parseString
from xml.parsers.expat import ExpatError

from ...git import Tree
from ..compiled import numbers
from .guarding import FOR_TESTS, is_patchs_version

_MAX_BYTES = 8 << 20
_MAX_DEPTH = 100
_COORDINATES = ("modelVersion", "parent", "groupId", "artifactId", "version", "packaging")
_HARMLESS = re.compile(r"maven\.compiler\.parameters|project\.build\.sourceEncoding")
_JAVA_LEVEL = re.compile(r"maven\.compiler\.(source|target|release)|java\.version")


def _project(pom: bytes | None) -> Element | None:
    try:
        project = parseString(pom).documentElement if pom and len(pom) < _MAX_BYTES else None
    except (ExpatError, ValueError, LookupError):
        return None
    return None if _children(project, *"*" * _MAX_DEPTH) else project  # minidom recurses


def _children(parent: Element | None, *path: str) -> list[Element]:
    """Those at this path of tags, where `*` is any tag."""
    found = [parent] if parent else []
    for tag in path:
        inner = (child for it in found for child in it.childNodes if isinstance(child, Element))
        found = [child for child in inner if tag in ("*", child.tagName)]
    return found


def _text(parent: Element | None, *path: str) -> str:
    nodes = (node for it in _children(parent, *path)[:1] for node in it.childNodes)
    return "".join(node.nodeValue or "" for node in nodes if node.nodeType != node.COMMENT_NODE).strip()


def _inside(folder: str, path: str) -> str:
    path = re.sub(r"^\$\{(project\.)?basedir\}/?", "", path)
    return posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


@lru_cache(maxsize=64)
def reactor(tree: Tree, root: str) -> dict[str, Element]:
    """The modules that a build started at `root` has by default."""
    found: dict[str, Element] = {}
    due = [root]
    while due:
        poms = tree.read_all(posixpath.join(folder, "pom.xml") for folder in due if folder not in found)
        due = []
        for path, pom in poms.items():
            if project := _project(pom):
                found[folder := posixpath.dirname(path)] = project
                profiles = _children(project, "profiles", "profile")
                active = [it for it in profiles if _text(it, "activation", "activeByDefault") == "true"]
                listed = (module for it in (project, *active) for module in _children(it, "modules", "module"))
                due += [_inside(folder, _text(module).removesuffix("pom.xml")) for module in listed]
    return found


def graph(tree: Tree, root: str) -> Iterator[str]:
    """A module needs each one that its pom names anywhere: as a dependency, a plugin or its parent."""
    modules = reactor(tree, root)
    by_name = {_text(project, "artifactId"): folder for folder, project in modules.items()}
    for folder, project in modules.items():
        yield f"{folder}\tsource\t{_inside(folder, 'src')}\n"
        for element in project.getElementsByTagName("*"):
            value = _text(element)
            if element.tagName == "artifactId" and by_name.get(value, folder) != folder:
                yield f"{folder}\tneeds\t{by_name[value]}\n"
            elif element.tagName == "artifactId" and "${" in value:
                yield from (f"{folder}\tneeds\t{other}\n" for other in modules)
            elif re.fullmatch(r"\S*\.\./\S+", value) or (element.tagName.endswith("ourceDirectory") and value):
                yield f"{folder}\tsource\t{_inside(folder, value)}\n"
        if (parent := by_name.get(_text(project, "parent", "artifactId"))) is not None:
            inherited = _children(modules[parent], "dependencies", "dependency")
            names = (_text(it, "artifactId") for it in inherited)
            yield from (f"{folder}\tneeds\t{by_name[name]}\n" for name in names if name in by_name)


def _identity(dependency: Element) -> tuple[str, ...]:
    return tuple(_text(dependency, tag) for tag in ("groupId", "artifactId", "type", "classifier"))


def _remove(elements: list[Element]) -> None:
    for it in elements:
        assert it.parentNode
        it.parentNode.removeChild(it)


def _put(project: Element, path: tuple[str, ...], new: Element, old: Element | None = None) -> None:
    """In the place of `old`, else last under this path of tags."""
    holder, document = project, project.ownerDocument
    assert document
    for tag in path:
        holder = next(iter(_children(holder, tag)), None) or holder.appendChild(document.createElement(tag))
    holder.insertBefore(document.importNode(new, True), old)
    _remove([old] if old else [])


def _leads_to_a_pom(element: Element) -> Element:
    """Maven would take a file of any name for one, and only `pom.xml` is guarded."""
    if (path := _text(element)) and posixpath.basename(path) != "pom.xml":
        assert element.ownerDocument
        element.appendChild(element.ownerDocument.createTextNode("/pom.xml"))
    return element


def _take_dependencies(ours: Element, theirs: Element, path: tuple[str, ...]) -> None:
    groups = {_text(ours, "groupId"), _text(ours, "parent", "groupId"), "${project.groupId}"}
    given = {_identity(it): it for it in _children(theirs, *path, "dependency")}
    for own in _children(ours, *path, "dependency"):
        new = given.pop(_identity(own), None)
        for_tests = FOR_TESTS.search(" ".join((*_identity(own), _text(own, "scope"))))
        if not new:
            _remove([own] if path == ("dependencies",) and not for_tests else [])
        elif for_tests or _identity(own)[0] in groups:  # a sibling's version moves with the project's own
            if _text(own, "scope") == "test" != _text(new, "scope"):  # the patch's own code needs it
                _remove(_children(own, "scope"))
        elif not _children(new, "systemPath"):
            _put(ours, path, new, own)
    for new in given.values():
        if not _children(new, "systemPath"):
            _put(ours, path, new)


def _take_properties(ours: Element, theirs: Element) -> None:
    known = {it.tagName: it for it in _children(ours, "properties", "*")}
    _remove(
        [known.pop(name) for name in list(known) if _HARMLESS.fullmatch(name) and not _text(theirs, "properties", name)]
    )
    for new in _children(theirs, "properties", "*"):
        name, own = new.tagName, known.get(new.tagName)
        if _JAVA_LEVEL.fullmatch(name):
            wanted = numbers(_text(new)) > numbers(_text(own))
        else:
            wanted = bool(_HARMLESS.fullmatch(name)) or (
                "version" in name.lower() and (not own or is_patchs_version(name))
            )
        if wanted and re.fullmatch(r"[\w.+-]+", _text(new)):
            _put(ours, ("properties",), new, known.pop(name, None))


def mended(patched: bytes | None, trusted: bytes | None) -> bytes | None:
    """The task's pom with the patch's libraries, versions, resources and new modules. Of a new pom, only those."""
    ours, theirs = _project(patched if trusted is None else trusted), _project(patched)
    if not ours or not theirs or not (document := ours.ownerDocument):
        return trusted
    before = document.toxml()
    if trusted is None:
        _remove([it for it in _children(ours, "*") if it.tagName not in _COORDINATES])
        for it in _children(ours, "parent", "relativePath"):
            _leads_to_a_pom(it)
    _take_dependencies(ours, theirs, ("dependencies",))
    _take_dependencies(ours, theirs, ("dependencyManagement", "dependencies"))
    _take_properties(ours, theirs)
    known = set(map(_text, _children(ours, "modules", "module")))
    for it in _children(theirs, "modules", "module"):
        if _text(it) not in known:
            _put(ours, ("modules",), _leads_to_a_pom(it))
    own, given = (_children(it, "build", "resources") for it in (ours, theirs))
    if not any(it.getElementsByTagName("targetPath") for it in (*own, *given)):
        _remove(own[bool(given) :])
        for it in given[:1]:
            _put(ours, ("build",), it, next(iter(own), None))
    return trusted if trusted and document.toxml() == before else document.toxml("utf-8")
