"""The one place that runs git on repositories of our own, where no setting or hook of the user's applies."""

import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import IO, NamedTuple, Self

from cachetools import LRUCache, cached

from . import process
from .errors import Problem, StepError
from .folders import locked, made_whole, no_room

ABSENT = "000000"
SYMLINK = "120000"
SUBMODULE = "160000"

# A file on disk is its blob, byte for byte, whatever the repository's .gitattributes say.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "mine-prs"), ("EMAIL", "mine-prs@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}
_SETTINGS = ("gc.auto=0", "maintenance.auto=false", "core.quotePath=true", "core.precomposeUnicode=false",
             "checkout.workers=0", "checkout.thresholdForParallelism=2000")  # fmt: skip

# A step asks the same of git again and again, and an id fixes its object, so no answer goes stale.
_blobs: LRUCache[str, bytes] = LRUCache(32 << 20, lambda content: len(content) + 200)
_remembering = threading.Lock()


class GitError(StepError):
    pass


class PatchError(Problem):
    pass


class Entry(NamedTuple):
    mode: str
    blob: str


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    old: Entry
    new: Entry

    @property
    def deleted(self) -> bool:
        return self.new.mode == ABSENT


@cache
def _program(path: str) -> str:
    return shutil.which("git", path=path) or "git"


def run_git(
    *args: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    allow: Sequence[int] = (0,),
) -> bytes:
    clean = {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_LITERAL_PATHSPECS": "1",
        **_IDENTITY,
        **(env or {}),
    }
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    finished = process.run([_program(clean["PATH"]), *settings, *args], env=clean, cwd=cwd, stdin=stdin, stdout=stdout)
    if finished.code not in allow:
        if any(it in finished.err for it in (b"No space left on device", b"Disk quota exceeded", b"Out of diskspace")):
            raise no_room(str(cwd or "git"))
        raise GitError(f"`git {args[0]}` failed.", finished.err.decode(errors="replace"))
    return finished.out


def fields(file: IO[bytes]) -> Iterator[bytes]:
    """The NUL-ended fields of a file, without holding it all."""
    rest = b""
    while chunk := file.read(1 << 20):
        *whole, rest = (rest + chunk).split(b"\0")
        yield from whole


def _raw_change(status: bytes, path: bytes) -> FileChange:
    old_mode, new_mode, old, new, _ = status[1:].decode().split()
    return FileChange(os.fsdecode(path), Entry(old_mode, old), Entry(new_mode, new))


@dataclass(frozen=True)
class Repo:
    """A bare repository that we made."""

    path: Path

    @classmethod
    def create(cls, path: Path, borrow: Path | None = None, object_format: str = "sha1") -> Self:
        """Open it, making it if need be. It can read, without copying, the objects folder `borrow`."""
        with made_whole(path) as fresh:
            if fresh:
                run_git("init", "-q", "--bare", "--template=", f"--object-format={object_format}", fresh)
                (fresh / "info").mkdir(exist_ok=True)
                (fresh / "info/attributes").write_text(_ATTRIBUTES)
                if borrow:
                    (fresh / "objects/info/alternates").write_bytes(os.fsencode(borrow) + b"\n")
        return cls(path)

    @property
    def objects(self) -> Path:
        return self.path / "objects"

    def run(
        self,
        *args: str | Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        allow: Sequence[int] = (0,),
    ) -> bytes:
        env = {"GIT_DIR": str(self.path), **(env or {})}
        return run_git(*args, env=env, cwd=cwd or self.path, stdin=stdin, stdout=stdout, allow=allow)

    def text(self, *args: str | Path, stdin: bytes = b"") -> str:
        return self.run(*args, stdin=stdin).decode(errors="replace").strip()

    @contextmanager
    def stream(self, *args: str | Path, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Output that may be too large for memory, as a file."""
        with tempfile.TemporaryFile() as file:
            self.run(*args, stdin=stdin, stdout=file)
            file.seek(0)
            yield file

    def resolve(self, names: Sequence[str]) -> list[str | None]:
        """Each name's object id, or None where we don't hold the object."""
        lines = self.text("cat-file", "--batch-check=%(objectname)", stdin=_lines(names)).splitlines()
        return [None if " " in line else line for line in lines]

    def blobs(self, ids: Iterable[str]) -> list[bytes]:
        ids = list(ids)
        data, at, blobs = self.run("cat-file", "--batch", stdin=_lines(ids)) if ids else b"", 0, []
        for name in ids:
            start = data.index(b"\n", at) + 1
            size = data[at:start].split()[-1]
            if not size.isdigit():
                raise GitError("An object is missing from the repository.", name)
            blobs.append(data[start : start + int(size)])
            at = start + int(size) + 1
        return blobs

    def store(self, content: bytes) -> str:
        return self.text("hash-object", "-w", "--stdin", stdin=content)

    @cached(LRUCache(20_000, lambda changes: len(changes) + 10), lambda _, old, new: (old, new), _remembering)
    def changes(self, old: str, new: str) -> Sequence[FileChange]:
        """Between two trees or commits, named by their ids."""
        parts = self.run("diff-tree", "-r", "-z", "--no-renames", old, new).split(b"\0") if old != new else []
        return tuple(_raw_change(*pair) for pair in zip(parts[0:-1:2], parts[1::2], strict=True))

    def changes_of(self, pairs: Iterable[tuple[str, str]]) -> Iterator[list[FileChange]]:
        """The changes between each (base, merge) pair of commits, in order, from one process."""
        request = _lines(f"{merge} {base}" for base, merge in pairs)
        with self.stream("diff-tree", "--stdin", "--always", "-r", "-z", "--no-renames", stdin=request) as file:
            parts = fields(file)
            changes: list[FileChange] | None = None
            for part in parts:
                if changes is not None and part.startswith(b":"):
                    changes.append(_raw_change(part, next(parts)))
                    continue
                if changes is not None:
                    yield changes
                changes = []
            if changes is not None:
                yield changes

    def diff(self, old: str, new: str, *, context: int = 3) -> str:
        """A patch that is always UTF-8 text: a file in another encoding is written as a binary one."""
        command = ("diff-tree", f"-U{context}", "--binary", "--no-renames", old, new)
        patch = self.run(*command)
        if _is_text(patch):
            return patch.decode()
        with tempfile.NamedTemporaryFile(buffering=0) as attributes:
            attributes.write(b"* -diff\n")
            as_binary = self.run("-c", f"core.attributesFile={attributes.name}", *command)
        header = b"\ndiff --git "
        pairs = zip(patch.split(header), as_binary.split(header), strict=True)
        return header.join(text if _is_text(text) else binary for text, binary in pairs).decode()

    @contextmanager
    def _index(self, tree: str) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
            self.run("read-tree", tree, env=env)
            yield env

    def apply(self, tree: str, *patches: str | bytes) -> str:
        """The tree that results. git itself refuses paths that leave the tree or enter `.git`."""
        if not (given := [patch.encode() if isinstance(patch, str) else patch for patch in patches if patch.strip()]):
            return tree
        return self._apply(tree, given)

    def _application(self, tree: str, patches: Sequence[bytes]) -> tuple[object, ...]:
        """Applying writes objects, so its result holds only for this very folder, and not for one made in its place."""
        made = (self.path / "HEAD").stat().st_mtime_ns
        return self.path, made, tree, *(hashlib.sha256(patch).digest() for patch in patches)

    @cached(LRUCache(256), _application, _remembering)
    def _apply(self, tree: str, patches: Sequence[bytes]) -> str:
        with self._index(tree) as env:
            for data in patches:
                try:
                    self.run("apply", "--cached", "--whitespace=nowarn", "-", env=env, stdin=data)
                except GitError as error:
                    raise PatchError(
                        f"The patch doesn't apply to the task's base:\n{error.log}\n"
                        "Make it with `git diff --binary` in a workspace from `mine-prs checkout`."
                    ) from error
            return self.run("write-tree", env=env).decode().strip()

    def overlay(self, tree: str, entries: Mapping[str, Entry]) -> str:
        """The tree with these entries put in, or taken out where their mode is ABSENT."""
        if not entries:
            return tree
        removals_first = sorted(entries.items(), key=lambda item: item[1].mode)
        request = b"".join(
            f"{mode} {blob}\t".encode() + os.fsencode(path) + b"\0" for path, (mode, blob) in removals_first
        )
        with self._index(tree) as env:
            self.run("update-index", "--add", "--replace", "-z", "--index-info", env=env, stdin=request)
            return self.run("write-tree", env=env).decode().strip()

    def pack(self, trees: Iterable[str], file: IO[bytes], without: Iterable[str] = ()) -> None:
        """Write a pack of these trees and their files: no commit, and so no history."""
        request = _lines([*trees, *(f"^{tree}" for tree in without)])
        listing = self.run("rev-list", "--objects", "--stdin", stdin=request)
        self.run("pack-objects", "-q", "--stdout", "--delta-base-offset", "--threads=1", stdin=listing, stdout=file)

    def unpack(self, file: IO[bytes]) -> None:
        """Few objects are stored loose, as git itself would: thousands of small packs slow every read."""
        few = int.from_bytes(os.pread(file.fileno(), 4, 8)) < 100
        self.run(*(("unpack-objects", "-q") if few else ("index-pack", "--stdin")), stdin=file)

    def take(self, source: "Repo", trees: Iterable[str]) -> None:
        """Copy trees from `source`, paying only for what differs from those taken before."""
        with locked(self.path):
            held = self.taken()
            if wanted := sorted(set(trees) - set(held)):
                with tempfile.TemporaryFile() as file:
                    source.pack(wanted, file, without=source.among(held[-8:]))
                    self.keep(wanted, file)

    def among(self, ids: Sequence[str]) -> tuple[str, ...]:
        """Those of the objects that we hold."""
        return tuple(filter(None, self.resolve(ids))) if ids else ()

    def taken(self) -> list[str]:
        """The trees that `keep` has stored whole, oldest first."""
        log = self.path / "taken"
        return log.read_text().split() if log.exists() else []

    def keep(self, trees: Sequence[str], pack: IO[bytes]) -> None:
        pack.seek(0)
        self.unpack(pack)
        self.run("update-ref", "--stdin", stdin=_lines(f"update refs/trees/{tree} {tree}" for tree in set(trees)))
        with (self.path / "taken").open("ab") as log:
            log.write(b"\n" + _lines(trees))


@dataclass(frozen=True)
class Tree:
    """The files of one tree, read without a checkout. `id` is an object's id, never a name that may move."""

    repo: Repo
    id: str

    @cached_property
    def entries(self) -> Mapping[str, Entry]:
        return self._list()

    @cached(LRUCache(16), lambda tree: tree.id, _remembering)
    def _list(self) -> dict[str, Entry]:
        entries = {}
        for line in self.repo.run("ls-tree", "-r", "-z", self.id).split(b"\0")[:-1]:
            head, _, path = line.partition(b"\t")
            mode, _, blob = head.decode().split()
            entries[os.fsdecode(path)] = Entry(mode, blob)
        return entries

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def read_all(self, paths: Iterable[str]) -> dict[str, bytes]:
        """The content of those paths that are files."""
        ids = {path: it.blob for path in paths if (it := self.entries.get(path)) and it.mode != SUBMODULE}
        with _remembering:
            known = {blob: _blobs[blob] for blob in ids.values() if blob in _blobs}
        missing = [blob for blob in dict.fromkeys(ids.values()) if blob not in known]
        known |= zip(missing, self.repo.blobs(missing), strict=True)
        with _remembering:
            _blobs.update((blob, known[blob]) for blob in missing[:500] if len(known[blob]) < 1 << 20)
        return {path: known[blob] for path, blob in ids.items()}

    def read(self, path: str) -> bytes:
        """A file's content; empty if there is none."""
        return self.read_all([path]).get(path, b"")

    def grep(self, words: Iterable[str], folder: str = "") -> list[str]:
        """The text files under `folder` that hold any of the words."""
        patterns = [part for word in words for part in ("-e", word)]
        found = (
            self.repo.run("grep", "-lzIF", *patterns, self.id, "--", folder or ".", allow=(0, 1)) if patterns else b""
        )
        return [os.fsdecode(name.partition(b":")[2]) for name in found.split(b"\0")[:-1]]


def object_format(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


def _lines(lines: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(line) + b"\n" for line in lines)


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="ignore").encode() == data
