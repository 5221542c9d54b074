"""Puts the real files in the place of Git LFS pointers and submodules, so that a task stands alone."""

import hashlib
import posixpath
import re
from dataclasses import dataclass, field, replace

from pathspec import GitIgnoreSpec

from ..attributes import Attribute, attribute_files
from ..errors import StepError
from ..folders import locked
from ..git import ABSENT, SUBMODULE, Entry, Repo, Tree, object_format, run_git
from ..records import digest
from ..settings import Settings
from ..split import layout_of
from .remote import is_url, reach
from .supply import Supply

_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\nsize (\d+)\n")


@dataclass(frozen=True)
class Filled:
    base: str
    merged: str
    lacks: list[str]
    """A sentence for each kind of thing that could not be had, and is left as git has it."""


@dataclass
class Contents:
    vault: Repo
    supply: Supply
    settings: Settings
    _blobs: dict[str, str] = field(default_factory=dict)
    _failures: dict[str, str] = field(default_factory=dict)

    def fill(self, base: str, merge: str) -> Filled:
        """The trees of two commits, whole, in the vault."""
        self.supply.whole(base, merge)
        ids = self.supply.reader.text("rev-parse", f"{base}^{{tree}}", f"{merge}^{{tree}}").split()
        self.vault.take(self.supply.reader, ids)
        before, after = (Tree(self.vault, it) for it in ids)
        layout = layout_of(before, after, self.settings.paths)
        # Another repository's change is no part of the solution, so only a submodule of tests may move.
        stay = {
            path: entry
            for path, entry in before.entries.items()
            if entry.mode == SUBMODULE == after.entries.get(path, Entry(ABSENT, "")).mode
            and layout.role(f"{path}/file") != "test"
        }
        lacks: list[str] = []
        trees = [self._fill(tree, self.supply, lacks, stay) for tree in (before, after)]
        for tree in set(trees) - set(ids):
            with locked(self.vault.path):
                self.vault.run("update-ref", f"refs/trees/{tree}", tree)
        return Filled(trees[0], trees[1], list(dict.fromkeys(lacks)))

    def _fill(self, tree: Tree, supply: Supply, lacks: list[str], stay: dict[str, Entry], prefix: str = "") -> str:
        skip = GitIgnoreSpec.from_lines(self.settings.sources.skip)
        entries: dict[str, Entry] = {}
        pointers = {path: it for path, it in _pointers(tree).items() if not skip.match_file(prefix + path)}
        if sum(int(it[2]) for it in pointers.values()) > (most := self.settings.sources.max_lfs_mb) << 20:
            raise StepError(
                f"The Git LFS files are over `sources.max_lfs_mb` ({most}). Name unneeded ones in `sources.skip`."
            )
        for path, pointer in pointers.items():
            try:
                entries[path] = Entry(tree.entries[path].mode, self._large_file(pointer, tree, supply))
            except StepError as error:
                lacks.append(f"Git LFS files are missing. {error.cause} Install git-lfs and run `git lfs fetch --all`.")
        for path, entry in tree.entries.items():
            if entry.mode == SUBMODULE and not skip.match_file(f"{prefix}{path}/"):
                try:
                    inner, its_supply = self._submodule(tree, path, stay.get(path, entry).blob, supply)
                except StepError as error:
                    advice = "Run `git submodule update --init --recursive`, or name it in `sources.skip`."
                    lacks.append(f"The submodule {prefix}{path} is missing. {error.cause} {advice}")
                    continue
                files = Tree(self.vault, self._fill(inner, its_supply, lacks, {}, f"{prefix}{path}/")).entries
                entries |= {path: Entry(ABSENT, entry.blob)} | {f"{path}/{name}": it for name, it in files.items()}
        return self.vault.overlay(tree.id, entries)

    def _large_file(self, pointer: re.Match[bytes], tree: Tree, supply: Supply) -> str:
        oid = pointer[1].decode()
        if oid not in self._blobs:
            places = (it / "lfs/objects" / oid[:2] / oid[2:4] / oid for it in (supply.git_dir, supply.store.path))
            if held := next((place for place in places if place.is_file()), None):
                content = held.read_bytes()
            elif supply.url in self._failures:
                raise StepError(self._failures[supply.url])
            else:
                named = (f"lfs.url={url}" for key, url in _config(tree, ".lfsconfig").items() if key == "lfs.url")
                settings = (f"lfs.storage={supply.store.path / 'lfs'}", *named)
                try:
                    content = supply.reach("lfs", "smudge", settings=settings, stdin=pointer.string)
                except StepError as error:
                    if "404" not in error.log:  # one file is gone, and the others may still be there
                        self._failures[supply.url] = error.cause
                    raise
            if hashlib.sha256(content).hexdigest() != oid:
                raise StepError("One is not what its pointer says.")
            self._blobs[oid] = self.vault.store(content)
        return self._blobs[oid]

    def _submodule(self, tree: Tree, path: str, commit: str, parent: Supply) -> tuple[Tree, Supply]:
        declared = _config(tree, ".gitmodules")
        names = (key[10:-5] for key, value in declared.items() if key.endswith(".path") and value == path)
        if not (name := next(names, None)) or ".." in name.split("/") or name.startswith("/"):
            raise StepError(".gitmodules doesn't name it.")
        git_dir, key = parent.git_dir / "modules" / name, f"submodule.{name}.url"
        chosen = run_git("config", "-f", parent.git_dir / "config", "--get", key, allow=(0, 1)).decode().strip()
        url = chosen or _resolved(declared.get(key, ""), parent.url)
        folder = parent.store.path / "modules" / digest(name)[:16]
        store = Repo.create(folder, object_format=object_format(commit))
        supply = replace(parent, reader=store, store=store, git_dir=git_dir, url=url, promisor=None)
        root = f"{commit}^{{tree}}"
        source = next((it for it in (Repo(git_dir), store) if it.path.is_dir() and it.resolve([root])[0]), None)
        if not source:
            self._fetch(source := store, url, commit, parent.offline)
        self.vault.take(source, [found := source.text("rev-parse", root)])
        return Tree(self.vault, found), supply

    def _fetch(self, store: Repo, url: str, commit: str, offline: bool) -> None:
        if offline or not url:
            raise StepError("The clone doesn't hold its commit.")
        with locked(store.path):
            if url in self._failures:
                raise StepError(self._failures[url])
            command = ("fetch", "-q", "--no-tags", "--no-write-fetch-head")
            try:
                reach(url, store.path, *command, "--", url, "+refs/heads/*:refs/heads/*")
            except StepError as error:
                self._failures[url] = error.cause
                raise
            if not store.resolve([commit])[0]:
                reach(url, store.path, *command, "--", url, f"{commit}:refs/commits/{commit}")


def _config(tree: Tree, path: str) -> dict[str, str]:
    if path not in tree:
        return {}
    listing = tree.repo.run("config", "--blob", tree.entries[path].blob, "--no-includes", "-z", "-l", allow=(0, 1, 128))
    return {key: value for key, _, value in (it.partition("\n") for it in listing.decode(errors="replace").split("\0"))}


def _resolved(url: str, origin: str) -> str:
    """A repository's own word never points at this machine's folders, nor makes a local one reach the network."""
    if url.startswith(("./", "../")) and origin:
        server = re.match(r"\w+://[^/]*|[^/]*:|", origin)
        assert server
        return server[0] + posixpath.normpath(posixpath.join(origin[server.end() :], url))
    return url if all(is_url(it) and not it.startswith("file:") for it in (url, origin)) else ""


def _pointers(tree: Tree) -> dict[str, re.Match[bytes]]:
    tracked = Attribute(tree.read_all(attribute_files(tree)), "filter", on="lfs")
    paths = filter(tracked.holds, tree.grep(["version https://git-lfs"])) if tracked else ()
    return {path: found for path, text in tree.read_all(paths).items() if (found := _POINTER.match(text))}
