"""Reads and mends pom.xml files."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from xml.dom.minidom import Element, parseString
from xml.parsers.expat import ExpatError

from ...git import Tree

_MAX_BYTES = 8 << 20


def _project(pom: bytes | None) -> Element | None:
    try:
        return parseString(pom).documentElement if pom and len(pom) < _MAX_BYTES else None
    except (ExpatError, ValueError, LookupError):
        return None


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


def _identity(element: Element) -> tuple[str, ...]:
    if element.tagName == "dependency":
        return tuple(_text(element, tag) for tag in ("groupId", "artifactId", "type", "classifier"))
    return (_text(element) if element.tagName == "module" else element.tagName,)


def with_dependencies_of(patched: bytes | None, trusted: bytes | None) -> bytes | None:
    """The task's pom, with the dependencies, modules and version properties that the patch adds."""
    ours, theirs = _project(trusted), _project(patched)
    if not ours or not theirs or not (document := ours.ownerDocument):
        return patched if trusted is None else trusted
    before = document.toxml()
    for path in (("dependencies",), ("dependencyManagement", "dependencies"), ("modules",), ("properties",)):
        known = set(map(_identity, _children(ours, *path, "*")))
        for it in _children(theirs, *path, "*"):
            if _identity(it) in known or (path == ("properties",) and not it.tagName.lower().endswith("version")):
                continue
            holder = ours
            for tag in path:
                holder = next(iter(_children(holder, tag)), None) or holder.appendChild(document.createElement(tag))
            holder.appendChild(document.importNode(it, True))
    return trusted if document.toxml() == before else document.toxml("utf-8")
