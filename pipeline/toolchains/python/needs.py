"""Of all that a project declares, what its tests need."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from . import declared
from .declared import Listing, Metadata, name_of
from .manifests import Manifest, join, parse_ini, strings

_TEST = re.compile(r"((dev|unit|py|ci)-?)?test(s|ing)?(-(tests?|core|base|common|unit|deps|dependencies|requires?))?")
_DEV = re.compile(r"dev(el(op(ment)?)?)?|local|ci")
_RUNTIME = re.compile(r"|base|common|main|prod(uction)?|runtime")
_TOOLS = re.compile(
    r"(?!pytest)(.*(sphinx|mkdocs|flake8|pylint|pyright).*|(.*-)?mypy|types-.*|.*-stubs|(tox|nox|pre-commit)(-.*)?"
    r"|ruff|black|isort|yapf|autopep8|autoflake|pyupgrade|pyflakes|pycodestyle|pydocstyle|bandit|codespell|ty|pyrefly"
    r"|prek|pytype|pyre-check|furo|myst-parser|pdoc3?|towncrier|scriv|twine|bump-?(2|my-)?version|commitizen|pip-tools"
    r"|pip-audit|safety|check-manifest|coveralls|codecov|ipdb|pudb|ipython|jupyter(lab)?|notebook|asv|pyperf"
    r"|cibuildwheel|python-semantic-release|hatch|uv)"
)
_MODULES = {"pillow": "pil", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "protobuf": "google", "attrs": "attr"}
# pytest refuses to start when its settings name an option of a plugin that is missing.
_PLUGINS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"--numprocesses|--dist\b|addopts.*[\s\"']-n\W*(auto|logical|\d)",
    "pytest-timeout": r"--timeout\b",
    "pytest-asyncio": r"asyncio[_-]mode",
    "pytest-django": r"(?m)^DJANGO_SETTINGS_MODULE\s*=",
    "pytest-benchmark": r"--benchmark-",
}


@dataclass
class Needs:
    required: set[str] = field(default_factory=set)
    wanted: set[str] = field(default_factory=set)
    """For the tests. One that can't be had is left out, since most tests may not need it."""
    constraints: set[str] = field(default_factory=set)
    overrides: set[str] = field(default_factory=set)
    local: dict[str, str] = field(default_factory=dict)
    """The name of each distribution that comes from the working tree, by its folder."""
    sources: list[str] = field(default_factory=list)


def lists_of(manifest: Manifest, extras: Iterable[str]) -> list[tuple[str, str, Listing]]:
    """The kind, name and content of each list of requirements."""
    groups = declared.groups(manifest)
    lists = [("group", name, listing) for name, listing in groups.items()]
    lists += [("extra", name, Listing(folders=[(manifest.root, (name,))])) for name in extras]
    lists += [("requirements", name, listing) for name, listing in declared.requirements_files(manifest).items()]
    lists += [("hatch", name, listing) for name, listing in declared.hatch_environments(manifest, groups).items()]
    lists.append(("tox", "testenv", declared.tox(manifest, groups)))
    if manifest.workspace is not manifest:
        lists += [("workspace group", name, listing) for name, listing in declared.groups(manifest.workspace).items()]
    return [entry for entry in lists if entry[2]]


def for_tests(lists: list[tuple[str, str, Listing]]) -> list[tuple[str, str, Listing]]:
    def has_pytest(entry: tuple[str, str, Listing]) -> bool:
        return "pytest" in map(name_of, entry[2].lines)

    chosen = [entry for entry in lists if _TEST.fullmatch(entry[1])]
    # A list for tests that has no runner in it is only part of what they need.
    if not any(has_pytest(entry) or entry[0] == "extra" for entry in chosen):
        chosen += [entry for entry in lists if _DEV.fullmatch(entry[1])]
    chosen = chosen or [entry for entry in lists if has_pytest(entry) and entry[0] != "tox"][:1]
    return chosen + [entry for entry in lists if entry[0] == "tox"]


def find_needs(manifest: Manifest, metadata_of: Callable[[str], Metadata]) -> Needs:
    """`metadata_of` is given the folder of the project, and of each other that it takes from the repository."""
    needs = Needs(required={"pytest"})
    own = metadata_of(manifest.root)
    siblings = {**manifest.siblings, own.name: manifest.root}
    taken: set[tuple[str, str]] = set()

    def take(listing: Listing, into: set[str]) -> None:
        needs.constraints.update(line for line in listing.constraints if "[" not in line)
        for folder, extras in listing.folders:
            take_project(folder, extras, into)
        for line in listing.lines:
            if (folder_of := siblings.get(name_of(line))) is None:
                into.add(line)
            elif requirement := declared.parse(line):
                take_project(folder_of, requirement.extras, into)

    def take_project(folder: str, extras: Iterable[str], into: set[str]) -> None:
        metadata, other = metadata_of(folder), Manifest(manifest.tree, folder)
        if folder not in needs.local:
            needs.local[folder] = metadata.name
            siblings.update({**other.siblings, metadata.name: folder, **siblings})
            take(declared.read_lines(other, metadata.dependencies, folder), needs.required)
        for extra in map(name_of, extras):
            if (folder, extra) not in taken:
                taken.add((folder, extra))
                take(declared.read_lines(other, metadata.extras.get(extra, ()), folder), into)

    take_project(manifest.root, (), needs.required)
    lists = lists_of(manifest, own.extras)
    runtime = [entry for entry in lists if entry[0] in ("requirements", "group") and _RUNTIME.fullmatch(entry[1])]
    for kind, name, listing in [*runtime, *for_tests(lists)]:
        needs.sources.append(f"{kind} {name}".strip())
        is_all_there_is = (kind, name, listing) in runtime and not manifest.may_build
        take(listing, needs.required if is_all_there_is else needs.wanted)

    tools = {line for line in needs.wanted if _TOOLS.fullmatch(name_of(line))}
    needs.wanted -= tools
    have = {*map(name_of, needs.required | needs.wanted), *siblings}
    others = [*sorted(tools), *(line for lines in own.extras.values() for line in lines)]
    others += [line for _, _, listing in lists for line in listing.lines]
    spare = {name_of(line): line for line in reversed(others) if name_of(line) not in have and declared.parse(line)}
    imported = _imported_by_tests(manifest) if spare else set()
    needs.wanted.update(line for name, line in spare.items() if not imported.isdisjoint(_modules_of(name)))
    settings = _pytest_settings(manifest)
    needs.wanted.update(
        spare.get(name, name) for name, sign in _PLUGINS.items() if name not in have and re.search(sign, settings)
    )

    needs.wanted -= needs.required
    needs.constraints.update(strings(manifest.workspace.tool("uv", "constraint-dependencies")))
    needs.overrides.update(strings(manifest.workspace.tool("uv", "override-dependencies")))
    return needs


def _modules_of(name: str) -> set[str]:
    plain = name.replace("-", "_")
    return {plain, re.sub(r"^(python_|py)|(_python|_binary|_py)$", "", plain), _MODULES.get(name, plain)}


def _imported_by_tests(manifest: Manifest) -> set[str]:
    folders = [join(manifest.root, name) for name in ("tests", "test", "testing", "conftest.py")]
    pattern = r"^\s*(import|from) \w+|importorskip\(.\w+".replace(r"\s", "[ ]").replace(r"\w", "[A-Za-z0-9_]")
    paths = [f":(glob){folder}/**/*.py" if not folder.endswith(".py") else folder for folder in folders]
    found = manifest.tree.repo.run(
        *("grep", "-hoIE", "--threads=1", pattern, manifest.tree.id, "--", *paths),
        env={"GIT_LITERAL_PATHSPECS": "0"},
        allow=(0, 1),
    )
    return set(re.findall(r"(?m)\w+$", found.decode(errors="replace").lower()))


def _pytest_settings(manifest: Manifest) -> str:
    table = manifest.tool("pytest", "ini_options") or manifest.tool("pytest")
    sections = [parse_ini(manifest.text(name)).get("pytest", {}) for name in ("pytest.ini", "tox.ini")]
    sections += [table, manifest.setup_cfg.get("tool:pytest", {})]
    return "\n".join(f"{key} = {value!r}" for section in sections for key, value in section.items())
