"""Every list of requirements that a project declares, in whichever format, read as PEP 508 lines."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .manifests import Manifest, dig, is_project, join, parse_ini, strings

_REQUIREMENTS_FILE = re.compile(
    r"((tests?|testing|ci|\.github)/)?([\w.-]*(requirements|reqs)[\w.-]*|requirements[\w.-]*/[\w.-]+)\.(txt|in|pip)"
)
_OPTION = re.compile(r"(-[rce]|--requirement|--constraint|--editable)[\s=]*(\S.*)")


@dataclass
class Listing:
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    folders: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)
    """Projects of this repository, each with the extras that are asked of it."""

    def add(self, other: "Listing") -> None:
        self.lines += other.lines
        self.constraints += other.constraints
        self.folders += other.folders

    def __bool__(self) -> bool:
        return bool(self.lines or self.folders)


@dataclass(frozen=True)
class Metadata:
    """What installing a project asks for."""

    name: str
    dependencies: list[str]
    extras: dict[str, list[str]]


def parse(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def name_of(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line.strip(), maxsplit=1)[0])


def static_metadata(manifest: Manifest) -> Metadata:
    project = dig(manifest.pyproject, "project")
    extras = {name: strings(lines) for name, lines in dig(project, "optional-dependencies").items()}
    dependencies = strings(dig(project, "dependencies"))
    if "dependencies" not in project:
        table = manifest.tool("poetry", "dependencies")
        dependencies = _poetry({name: spec for name, spec in table.items() if dig(spec, "optional") is not True})
        for extra, names in manifest.tool("poetry", "extras").items():
            extras[extra] = [line for line in _poetry(table) if name_of(line) in map(name_of, strings(names))]
    return Metadata(manifest.name, dependencies, {canonicalize_name(name): lines for name, lines in extras.items()})


def built_metadata(name: str, requires: Iterable[str]) -> Metadata:
    """From the Requires-Dist lines that a build backend wrote."""
    metadata = Metadata(canonicalize_name(name), [], {})
    clause = re.compile(r"""extra\s*==\s*["']([^"']+)["']""")
    for line in requires:
        extras = clause.findall(line)
        for extra in extras:
            metadata.extras.setdefault(canonicalize_name(extra), []).append(clause.sub('python_version >= "3"', line))
        if not extras:
            metadata.dependencies.append(line)
    return metadata


def _poetry(table: dict[str, Any]) -> list[str]:
    lines = []
    for name, specs in table.items():
        for spec in specs if isinstance(specs, list) else [specs]:
            spec = spec if isinstance(spec, dict) else {"version": spec}
            extras = f"[{','.join(spec['extras'])}]" if spec.get("extras") else ""
            wanted = ",".join(poetry_range(str(spec.get("version", "*"))))
            if "git" in spec:
                ref = spec.get("rev") or spec.get("tag") or spec.get("branch") or spec.get("ref")
                wanted = f" @ git+{spec['git'].removeprefix('git+')}{f'@{ref}' if ref else ''} "
            elif "url" in spec:
                wanted = f" @ {spec['url']} "
            bounds = [re.sub(r"([^\d]+)(.*)", r'\1 "\2"', bound) for bound in poetry_range(spec.get("python", "*"))]
            markers = [f"python_{'full_' * (bound.count('.') > 1)}version {bound}" for bound in bounds]
            markers += [f"({spec['markers']})"] if spec.get("markers") else []
            markers += [f'sys_platform == "{spec["platform"]}"'] if spec.get("platform") else []
            if name != "python":
                lines.append(name + extras + wanted + (f"; {' and '.join(markers)}" if markers else ""))
    return lines


def poetry_range(text: str) -> list[str]:
    """Poetry's notation as PEP 440 clauses. That has no "or", so alternatives become the range that spans them."""
    if "|" in text:
        first, *_, last = (poetry_range(part) for part in re.split(r"\|+", text))
        lower = [clause.replace("==", ">=").removesuffix(".*") for clause in first if clause[0] in ">="]
        return lower + [clause for clause in last if clause[0] == "<"]
    clauses = []
    for operator, version in re.findall(r"(\^|~=|~|[<>!=]=?=?)?\s*v?(\d[\w.*+!-]*)", text):
        if operator in ("^", "~"):
            parts = [int(part) for part in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
            leading = next((at for at, part in enumerate(parts) if part), len(parts) - 1)
            at = leading if operator == "^" else min(1, len(parts) - 1)
            clauses += [f">={version.removesuffix('.*')}", "<" + ".".join(map(str, [*parts[:at], parts[at] + 1]))]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return clauses


def read_lines(manifest: Manifest, lines: Iterable[str], folder: str, seen: frozenset[str] = frozenset()) -> Listing:
    """Lines in the format of a requirements file that lies in `folder`."""
    listing = Listing()
    for raw in lines:
        line = re.sub(r"(^|\s)#.*|\s--(hash|config-settings)\b.*", "", raw).strip()
        line = re.sub(r"\{(toxinidir|tox_root|root(:\w+)?)\}|(file://)?/?\$\{PROJECT_ROOT\}", ".", line)
        if option := _OPTION.fullmatch(line):
            flag, line = option[1].lstrip("-")[0], option[2]
            if flag != "e":
                included = read_file(manifest, join(folder, line), seen)
                listing.add(included if flag == "r" else Listing(constraints=included.lines + included.constraints))
                continue
        if egg := re.fullmatch(r"(\w+\+\w+://\S+?)#egg=([\w.\[\],-]+)(&(\S+))?", line):
            line = f"{egg[2]} @ {egg[1]}" + (f"#{egg[4]}" if egg[4] else "")
        path = re.fullmatch(r"(?:[\w.-]+\s*@\s*)?(?:file:)?([\w./-]+)(?:\[(.*)\])?", line)
        is_path = path and (option or path[1].startswith(".") or "/" in path[1])
        if path and is_path:
            places = [join(base, path[1]) for base in (manifest.root, folder)]
            extras = tuple(re.findall(r"[\w.-]+", path[2] or ""))
            listing.folders += [(place, extras) for place in places if is_project(manifest.tree, place)][:1]
        elif parse(line):
            listing.lines.append(line)
    return listing


def read_file(manifest: Manifest, path: str, seen: frozenset[str] = frozenset()) -> Listing:
    data = b"" if path in seen else manifest.tree.read(path)
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    return read_lines(manifest, re.sub(r"\\\r?\n", " ", text).splitlines(), posixpath.dirname(path), seen | {path})


def requirements_files(manifest: Manifest) -> dict[str, Listing]:
    """Each by its purpose: "" for requirements.txt, "test" for requirements/test.txt or test-requirements.txt."""
    prefix = manifest.root + "/" if manifest.root else ""
    found: dict[str, Listing] = {}
    for path in manifest.tree.entries:
        if "req" in path and path.startswith(prefix) and _REQUIREMENTS_FILE.fullmatch(name := path[len(prefix) :]):
            if path.endswith(".in") and path.removesuffix(".in") + ".txt" in manifest.tree:
                continue
            words = re.findall(r"[a-z\d]+", posixpath.splitext(name)[0].lower())
            purpose = "-".join(word for word in words if word not in ("requirements", "reqs", "github"))
            found.setdefault(purpose, Listing()).add(read_file(manifest, path))
    return found


def groups(manifest: Manifest) -> dict[str, Listing]:
    """The dependency groups of the standard, and of uv, Poetry, PDM and Pipenv."""
    standard: dict[str, Any] = {
        name_of(name): items for name, items in dig(manifest.pyproject, "dependency-groups").items()
    }

    def expand(name: str, seen: tuple[str, ...]) -> Iterator[str]:
        for item in () if name in seen else standard.get(name, ()):
            yield from (
                [item] if isinstance(item, str) else expand(name_of(item.get("include-group", "")), (*seen, name))
            )

    pipfile = manifest.toml("Pipfile")
    lists = [
        *((name, list(expand(name, ()))) for name in standard),
        *((name, _poetry(dig(group, "dependencies"))) for name, group in manifest.tool("poetry", "group").items()),
        *((name, strings(lines)) for name, lines in manifest.tool("pdm", "dev-dependencies").items()),
        ("dev", strings(manifest.tool("uv", "dev-dependencies")) + strings(manifest.tool("rye", "dev-dependencies"))),
        ("dev", _poetry(manifest.tool("poetry", "dev-dependencies")) + _poetry(dig(pipfile, "dev-packages"))),
        ("", _poetry(dig(pipfile, "packages"))),
        ("test", strings(dig(manifest.setup_cfg, "options", "tests_require"))),
    ]
    found: dict[str, Listing] = {}
    for name, lines in lists:
        if lines:
            found.setdefault(name_of(name), Listing()).add(read_lines(manifest, lines, manifest.root))
    return found


def tox(manifest: Manifest, known_groups: dict[str, Listing]) -> Listing:
    """What tox installs for a plain test run."""
    ini = {**manifest.setup_cfg, **parse_ini(manifest.text("tox.ini") or str(manifest.tool("tox", "legacy_tox_ini")))}
    table = dig(manifest.toml("tox.toml") or manifest.tool("tox"), "env_run_base") or ini.get("testenv", {})

    def values(value: Any, depth: int = 0) -> Iterator[str]:
        for line in strings(value):
            if reference := re.fullmatch(r"\{\[(.+)\](\w+)\}", line):
                yield from values(dig(ini, reference[1], reference[2]), depth + 1) if depth < 5 else ()
            elif not (conditional := re.fullmatch(r"([\w!{},.\s-]+):\s+(.*)", line)):
                yield line
            elif any(re.fullmatch(r"tests?|py|unit|(!\w+-?)+", part.strip()) for part in conditional[1].split(",")):
                yield conditional[2]

    def names(key: str) -> list[str]:
        return [name_of(name) for line in values(table.get(key)) for name in line.split(",")]

    listing = read_lines(manifest, values(table.get("deps")), manifest.root)
    for group in names("dependency_groups"):
        listing.add(known_groups.get(group, Listing()))
    if extras := names("extras"):
        listing.folders.append((manifest.root, tuple(extras)))
    return listing


def hatch_environments(manifest: Manifest, known_groups: dict[str, Listing]) -> dict[str, Listing]:
    found = {}
    tables = {**manifest.tool("hatch", "envs"), **dig(manifest.toml("hatch.toml"), "envs")}
    for name, own in tables.items():
        table = own if name == "hatch-test" else {**dig(tables, own.get("template", "default")), **own}
        lines = strings(table.get("dependencies")) + strings(table.get("extra-dependencies"))
        listing = found[{"hatch-test": "tests", "default": "dev"}.get(name, name)] = read_lines(
            manifest, lines, manifest.root
        )
        for group in strings(table.get("dependency-groups")):
            listing.add(known_groups.get(name_of(group), Listing()))
        if features := strings(table.get("features")):
            listing.folders.append((manifest.root, tuple(features)))
    return found
