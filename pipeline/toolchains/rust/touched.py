"""Which Rust tests a pull request touched, which depend on it, and which new names they need."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...declarations import words
from ...git import Tree
from ...grammars import text
from ...inline_tests import Item, conditions, declared_by, graft, items, nested
from ...records import Environment, Limits
from ...site import Site
from ..compiled import reaching
from ..new_names import new_declarations
from ..protocol import Aim, Change
from .doctests import doctests, word_of
from .environment import tools_for
from .manifests import manifest, name_of, package_of, table, tables
from .targets import Target, members
from .traits import new_traits

Line = tuple[Item, ...]


def _test_code(source: bytes, whole: bool) -> Iterator[Line]:
    """The items that only tests are made of. A module counts by its members."""
    for line in nested(items(source)):
        inside = any(it.node.type != "mod_item" for it in line[:-1])
        is_module = line[-1].node.type == "mod_item" and line[-1].inner
        if line[-1].key and not inside and not is_module and (whole or any(it.is_test for it in line)):
            yield line


def _code(line: Line) -> str:
    return " ".join(line[-1].attributes) + text(line[-1].node)


def _defines(line: Line) -> set[str]:
    """A macro may make a test of any word that it is given."""
    item = line[-1]
    if item.node.type in ("use_declaration", "mod_item"):
        return set()
    return {item.name.split()[-1]} if item.name else words(text(item.node))


def _is_test_file(change: Change, path: str) -> bool:
    named = re.search(r"(^|/)(tests/|(\w+_)?tests\.rs$)", path[len(package_of(change.merged, path) or "") :])
    return bool(named) or any(it.is_test for it in declared_by(change.merged, path))


def _changed(change: Change, path: str) -> list[Line]:
    whole = _is_test_file(change, path)
    old = {"".join(_code(it).split()) for it in _test_code(change.base.read(path), whole)}
    return [it for it in _test_code(change.merged.read(path), whole) if "".join(_code(it).split()) not in old]


def _features(line: Line | list[Item]) -> set[str]:
    needed = (it for item in line for attribute in item.attributes for it in conditions(attribute))
    return {it.split('"')[1] for it in needed if it.startswith('feature="')}


def module_of(path: str) -> str:
    """The last part of the file's path in its crate; empty for what may be a crate's root."""
    folder, name = posixpath.split(path.removesuffix(".rs").removesuffix("/mod"))
    return "" if name in ("lib", "main") or posixpath.basename(folder) in ("tests", "bin") else name


@dataclass
class _Touched:
    """What a pull request touched of one package's tests."""

    files: set[str] = field(default_factory=set)
    features: set[str] = field(default_factory=set)
    gated: set[str] = field(default_factory=set)
    """Those of the files whose tests ask for a feature."""
    tests: set[tuple[str, str]] = field(default_factory=set)
    """The module and name of each."""
    examples: dict[str, str] = field(default_factory=dict)
    data: set[str] = field(default_factory=set)
    """Any test may read these, by a path that it puts together."""

    def holds(self, test: str, surely: bool) -> bool:
        unit, _, name = test.partition("::")
        if unit.endswith("/doc") and " #" in name:
            return name in self.examples
        parts = name.split("::")
        if name == "main" or (self.data and not surely):
            return True
        return any((module, it) in self.tests for it in parts for module in ("", *parts))


def _note(found: _Touched, change: Change, path: str, seeds: set[str], mentions: set[str]) -> None:
    """Add the file's tests that lead to one of the names `seeds`, or to code that holds one of `mentions`."""
    code = list(_test_code(change.merged.read(path), _is_test_file(change, path)))
    uses: dict[str, set[str]] = {}
    for line in code:
        for name in _defines(line):
            uses.setdefault(name, set()).update(words(_code(line)) if line[-1].name else words(_code(line)) & seeds)
    seeds = seeds.union(*(_defines(line) for line in code if any(it in _code(line) for it in mentions)))
    if reached := reaching(seeds, uses) & uses.keys():
        found.files.add(path)
        found.tests |= {(module_of(path), name) for name in reached}
        features = _features(list(declared_by(change.merged, path)))
        features.update(*(_features(it) for it in code if it[-1].name in seeds))
        found.features |= features
        found.gated |= {path} if features else set()


def _mentions(tree: Tree, package: str, path: str) -> tuple[str, list[str]]:
    """A data file's name, else its nearest folder's, with the package's Rust files that hold it."""
    parts = path[len(package) :].strip("/").split("/")
    for word in [parts[-1], *("/".join(parts[at - 1 : at + 1]) for at in range(len(parts) - 2, 1, -1))]:
        if files := [it for it in tree.grep([word], package) if it.endswith(".rs") and package_of(tree, it) == package]:
            return word, files
    return "", []


def _touched_in(change: Change, package: str, paths: list[str]) -> _Touched:
    found, tree = _Touched(), change.merged
    helpers: set[str] = set()
    mentions: dict[str, set[str]] = {}
    for path in paths:
        is_data = not path.endswith(".rs") or path.removesuffix(".rs") + ".stderr" in tree
        if is_data:
            word, files = _mentions(tree, package, path)
            found.data.add(path)
            for file in files:
                mentions.setdefault(file, set()).add(word)
            continue
        inner = path[len(package) :].lstrip("/")
        old = {(it.test, it.code) for it in doctests(inner, change.base.read(path))}
        if not _is_test_file(change, path):
            found.examples |= {
                it.test: word_of(it.test) for it in doctests(inner, tree.read(path)) if (it.test, it.code) not in old
            }
        changed = _changed(change, path)
        _note(found, change, path, set().union(*map(_defines, changed)), set())
        helpers |= {it[-1].name for it in changed if it[-1].name and text(it[-1].node).startswith(("pub", "macro_"))}
    for path in {*mentions, *tree.grep(helpers, package)}:
        if path.endswith(".rs") and package_of(tree, path) == package:
            _note(found, change, path, helpers, mentions.get(path, set()))
    for path in change.source_files:
        if path.endswith(".rs") and path in tree and package_of(tree, path) == package:
            found.features |= _features(list(declared_by(tree, path)))
    data = manifest(tree, package)
    for it in tables(data, "test"):
        own = (it.get("path"), f"tests/{it.get('name')}.rs", f"tests/{it.get('name')}/")
        if any(path.startswith(posixpath.join(package, start)) for path in found.files for start in own if start):
            found.features.update(it.get("required-features", ()))
    found.features &= {*table(data, "features"), *table(data, "dependencies")}
    # Naming one that is on anyway would only make Cargo look for another build.
    found.features -= set(table(data, "features").get("default", ()))
    return found


def _touched(change: Change) -> dict[str, _Touched]:
    """By the package's name."""
    paths: dict[str, list[str]] = {}
    for path in change.test_files:
        if path in change.merged and (package := package_of(change.merged, path)) is not None:
            paths.setdefault(package, []).append(path)
    return {name_of(change.merged, package): _touched_in(change, package, own) for package, own in paths.items()}


def aims(change: Change) -> Iterator[Aim]:
    touched = _touched(change)

    def aim(targets: list[Target], later: Iterable[str]) -> Aim:
        """While files are left for later, a drop is not the last word."""
        watch = tuple(sorted(later))

        def is_touched(test: str) -> bool:
            return (own := touched.get(test.partition("/")[0])) is not None and own.holds(test, surely=bool(watch))

        return Aim(tuple(map(str, targets)), is_touched, watch)

    def target(name: str, *parts: Iterable[str]) -> Target:
        return Target(name, *(tuple(sorted(set(it))) for it in parts))

    data = [path for it in touched.values() for path in it.data]
    # A feature for tests can bring in hundreds of crates, so the tests that need none come first.
    plain = [target(name, (), own) for name, it in touched.items() if (own := it.files - it.gated)]
    if plain and (gated := [path for it in touched.values() if it.features for path in it.gated]):
        yield replace(aim(plain, gated), partial=True)
    named = {
        name: target(name, it.features, it.files, it.examples.values())
        for name, it in touched.items()
        if it.files or it.examples
    }
    if named:
        yield aim(list(named.values()), data)
    if data:
        whole = {name: target(name, it.features) for name, it in touched.items() if it.data}
        yield aim(list((named | whole).values()), ())
    elif not named and any(package_of(change.merged, it) is None and it in change.merged for it in change.test_files):
        yield Aim((), lambda test: True)  # data at the top of a workspace, which any member may read


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    packages, touched = members(tools_for(environment, site, Limits())), _touched(change)
    paths = {it.path for it in site.repo.changes(change.base.id, change.merged.id)}
    counted = {*change.source_files, *(it for it in paths if it.endswith((".rs", "Cargo.toml", "Cargo.lock")))}
    owners = {
        path: package_of(change.merged, path) for path in counted - set(change.test_files) | set(change.source_files)
    }
    edited = {str(site.tree / it) for it in owners.values() if it is not None}
    folders = {str(it.folder) for it in packages.values()}

    def needs(kinds: tuple[str | None, ...]) -> dict[str, set[str]]:
        return {
            str(it.folder): {
                str(Path(on["path"])) for on in it.about["dependencies"] if "path" in on and on["kind"] in kinds
            }
            for it in packages.values()
        }

    built = reaching(edited, needs((None, "build")))
    hit = built | {folder for folder, on in needs(("dev",)).items() if on & built}
    shared = {posixpath.join(change.root, it) for it in ("Cargo.toml", "Cargo.lock")}
    if (
        None in owners.values()
        or edited - folders
        or shared & paths
        or any(not it.endswith(".rs") for it in change.source_files)
    ):
        hit = folders
    names = sorted({name for name, it in packages.items() if str(it.folder) in hit} | touched.keys())
    return tuple(str(Target(name, tuple(sorted(touched.get(name, _Touched()).features)))) for name in names) or None


def interface(change: Change) -> list[tuple[str, str]]:
    """A test inside a crate can't compile without the private names that it uses, either."""
    files = [it for it in change.test_files if it.endswith(".rs") and it in change.merged]
    code = [_code(line) for path in files for line in _changed(change, path)]
    for path in files:
        old = {it.code for it in doctests(path, change.base.read(path))}
        code += [
            it.code.decode(errors="replace") for it in doctests(path, change.merged.read(path)) if it.code not in old
        ]
    inside = {posixpath.dirname(it) for it in files if "src" in it.split("/")}
    used = words(" ".join(code))
    needed = new_declarations(
        change, (".rs",), lambda it: posixpath.dirname(it) in inside, used, lambda it: graft(it, b"")
    )
    needed += new_traits(change, used)
    for package in {package_of(change.merged, it) or "" for it in files}:
        new = table(manifest(change.merged, package), "features").keys() - table(
            manifest(change.base, package), "features"
        )
        if new and (own := _touched(change).get(name_of(change.merged, package))):
            needed += [(posixpath.join(package, "Cargo.toml"), f'feature "{it}"') for it in sorted(new & own.features)]
    return needed
