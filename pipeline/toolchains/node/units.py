"""How a folder runs its tests, as its package.json tells."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ...records import Record

_PROGRAMS = ("vitest", "jest", "react-scripts", "craco")
_CONFIG = re.compile(r"(vitest|jest)\.(config|workspace)\.\w+")
_OPTIONS = {
    "vitest": ("--config", "-c", "--root", "-r", "--dir", "--environment", "--mode", "--pool", "--testTimeout"),
    "jest": ("--config", "-c", "--rootDir", "--env", "--testEnvironment", "--testTimeout", "--preset",
             "--setupFiles", "--setupFilesAfterEnv", "--transformIgnorePatterns"),
    "node": ("--import", "--require", "-r", "--loader", "--experimental-loader", "--conditions", "-C", "--env-file"),
}  # fmt: skip
_NODE_SWITCH = re.compile(r"--(?!.*coverage)(experimental-[\w-]+|no-experimental-[\w-]+|no-warnings|expose-gc)")
_ASSIGNMENT = re.compile(r"(\w+)=([^$`]*)")


class Unit(Record):
    """One way to start a test runner. The script's other options choose tests, reports and coverage, as we do."""

    runner: str
    options: tuple[str, ...] = ()
    env: Mapping[str, str] = {}

    @property
    def family(self) -> str:
        return self.runner if self.runner in _OPTIONS else "jest"


def table(manifest: Mapping[str, Any], *keys: str) -> dict[str, str]:
    """The entries of these tables of a package.json, which may hold anything."""
    tables = (manifest[key] for key in keys if isinstance(manifest.get(key), dict))
    return {name: value for it in tables for name, value in it.items() if isinstance(value, str)}


def dependencies(manifest: Mapping[str, Any]) -> dict[str, str]:
    return table(manifest, "peerDependencies", "optionalDependencies", "dependencies", "devDependencies")


def _commands(scripts: Mapping[str, str], name: str, seen: set[str]) -> Iterator[list[str]]:
    """The simple commands of a script, and of the scripts that it calls."""
    seen.add(name)
    for part in re.split(r"&&|\|\||;", scripts[name]):
        words: list[str] = []
        with suppress(ValueError):
            words = shlex.split(part)
        yield words
        if {"npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"}.intersection(words):
            for word in words:
                if word in scripts and word not in seen:
                    yield from _commands(scripts, word, seen)


def _kept(words: list[str], names: Collection[str]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in names:
            yield from (word, following)
        elif word.partition("=")[0] in names:
            yield word


def _unit(words: list[str]) -> Unit | None:
    env = {found[1]: found[2] for word in words if (found := _ASSIGNMENT.fullmatch(word))}
    names = [re.sub(r"\.[cm]?js$", "", word.rpartition("/")[2]) for word in words]
    switches = [word for word in words if _NODE_SWITCH.fullmatch(word)]
    for at, name in enumerate(names):
        rest = words[at + 1 :]
        if name in ("node", "tsx") and "--test" in rest:
            loader = ["--import", "tsx"] if name == "tsx" else []
            return Unit(runner="node", options=(*loader, *switches, *_kept(rest, _OPTIONS["node"])), env=env)
        if name in ("vitest", "jest") or (name in _PROGRAMS and rest[:1] == ["test"]):
            if experiments := [word for word in switches if word in words[:at] and "experimental" in word]:
                env["NODE_OPTIONS"] = " ".join([env.get("NODE_OPTIONS", ""), *experiments]).strip()
            unit = Unit(runner=name, env=env)
            flags = [word for word in rest if name == "vitest" and word in ("--globals", "--dom")]
            return unit.but(options=(*_kept(rest, _OPTIONS[unit.family]), *flags))
    return None


def declared(manifest: Mapping[str, Any], files: Collection[str]) -> Unit | None:
    """What a test script, or else a settings file among the folder's `files`, names."""
    scripts = table(manifest, "scripts")
    named = [name for name in scripts if re.search(r"test|unit|jest", name)]
    for name in sorted(named, key=lambda name: (name != "test", "unit" not in name, len(name))):
        if unit := next(filter(None, map(_unit, _commands(scripts, name, set()))), None):
            return unit
    configured = sorted(found[1] for file in files if (found := _CONFIG.fullmatch(file)))
    if configured or "jest" in manifest:
        return Unit(runner=configured[-1] if configured else "jest")
    return None


def implied(manifest: Mapping[str, Any]) -> Unit | None:
    """The runner that it depends on."""
    return next((Unit(runner=name) for name in _PROGRAMS if name in dependencies(manifest)), None)
