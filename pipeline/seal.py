"""A workspace with a working toolchain, in a sandbox from which no answer can be reached."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from . import copies, process, services, toolchains, workspace
from .errors import Problem, StepError
from .git import SUBMODULE, SYMLINK, Entry, FileChange, Repo, Tree, object_format
from .records import Task
from .sandbox import Command, Sandbox
from .site import Host, Site, fresh_site
from .snapshot import snapshot
from .split import layout_of
from .toolchains import programs
from .toolchains.prefetch import for_tree
from .toolchains.protocol import Access
from .trial import base_tree, merged_tree, place

_NOTHING = Access()
_PROBE = r"""
for path; do
  if [ -d "$path" ]; then [ -n "$(ls -A "$path" 2>/dev/null)" ]; else [ -s "$path" ]; fi && echo "$path"
done
for object in $OBJECTS; do git cat-file -e "$object" 2>/dev/null && echo "the git object $object"; done
while read -r _ _ _ _ _ _ _ _ _ device; do [ "$device" = lo ] || echo "the network"; done </proc/net/ipv6_route
{ read -r _; read -r _ && echo "the network"; } </proc/net/route
echo done
"""


@dataclass(frozen=True)
class Sealed:
    _task: Task
    _site: Site
    _command: Command
    _ready: str
    """The tree as set-up left it."""

    @property
    def tree(self) -> Path:
        """The workspace, at the same path inside the sandbox and outside."""
        return self._site.tree

    @property
    def scratch(self) -> Path:
        """`home/` in it is the command's home folder, and `tmp/` its /tmp."""
        return self._site.scratch

    @property
    def sandbox(self) -> Sandbox:
        """Starts the task's services beside a command."""
        return services.surrounded(self._site, self._task.environments[0].settings).host.sandbox

    @property
    def hidden(self) -> Sequence[Path]:
        """Later copies of the project that were found in reach, and are masked."""
        return self._command.hide

    def command(self, argv: process.Argv, more: Access = _NOTHING) -> Command:
        """For `Sandbox.start` or `Sandbox.run`. The self-check has not seen `more`: keep it to files of your own."""
        return _with(replace(self._command, argv=argv), more)

    def checkpoint(self) -> bytes:
        """All that was changed since set-up, as one patch against the base. Call it when no command is running."""
        return patch_since(self._ready, self.tree, base_tree(self._site.repo, self._task))


def patch_since(ready: str, folder: Path, base: Tree) -> bytes:
    """What was done to the folder since it held the tree `ready`, as a patch against the base."""
    repo, now = base.repo, snapshot(folder, base)[0]
    entries = {it.path: _without_setup(it, base) for it in repo.changes(ready, now)}
    return repo.diff(base.id, repo.overlay(base.id, entries)).encode()


def _with(command: Command, more: Access) -> Command:
    return replace(
        command,
        env={**command.env, **more.env},
        path=(*command.path, *more.path),
        read=(*command.read, *more.read),
        write=(*command.write, *more.write),
        mounts={**command.mounts, **more.mounts},
    )


def _tool(name: str, links: Path) -> Access:
    """By a link, since the name on the user's PATH may be one."""
    program, access = programs.find(name, "Install it, or take it out of `environment.tools`.")
    links.mkdir(exist_ok=True)
    if not (link := links / Path(name).name).is_symlink():
        link.symlink_to(program)
    return Access(path=(links,), read=(links, *access.read))


def _without_setup(change: FileChange, base: Tree) -> Entry:
    """Of a file that both set-up and the agent edited, the agent's edit alone, where the two can be told apart."""
    first = base.entries.get(change.path)
    versions = [
        it for it in (first, change.old, change.new) if it and int(it.mode) and it.mode not in (SYMLINK, SUBMODULE)
    ]
    if first == change.old or len(versions) < 3:
        return change.new
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("base", "ready", "now")]
        for file, content in zip(files, base.repo.blobs(it.blob for it in versions), strict=True):
            file.write_bytes(content)
        try:
            return Entry(change.new.mode, base.repo.store(base.repo.run("merge-file", "-p", *files)))
        except StepError:
            return change.new


def make_ready(task: Task, site: Site, stack: ExitStack) -> tuple[Command, str]:
    """Turn the site's tree into a workspace. Gives what a command needs there, and the tree as set-up left it."""
    merged = merged_tree(site.repo, task)  # a toolchain may install the dependencies from it
    place(site, task.base)
    command = Command([], site.tree, site.scratch, write=[site.tree], memory_mb=task.limits.memory_mb)
    for environment in task.environments:
        served = services.surrounded(site, environment.settings)
        started = toolchains.named(environment.toolchain).start(for_tree(environment, merged), served, task.limits)
        command = _with(command, stack.enter_context(started).access | Access(read=served.host.sandbox.shown))
    ready, _ = snapshot(site.tree, base_tree(site.repo, task))
    workspace.make_repository(task, site.repo, ready, site.tree, write_files=False)
    return command, ready


@contextmanager
def seal(
    task: Task, repo: Repo, host: Host, *, tools: Access = _NOTHING, private: Sequence[Path] = ()
) -> Iterator[Sealed]:
    """A fresh workspace, gone afterwards. `repo` holds the base, and is only read.

    `tools` is what else the agent may use, such as its harness. `private` folders are hidden wherever they lie.
    """
    if not host.sandbox.isolates:
        raise Problem(f"An agent is run only in a sandbox, and there is none: {host.sandbox.lack}")
    with fresh_site(host, repo) as site, ExitStack() as stack:
        own = Repo.create(site.folder / "own.git", borrow=repo.objects, object_format=object_format(task.base))
        site = replace(site, repo=own)
        command, ready = make_ready(task, site, stack)
        for name in (name for environment in task.environments for name in environment.settings.tools):
            tools |= _tool(name, site.folder / "tools")
        yield Sealed(task, site, _checked(task, site, _with(command, tools), [*private, repo.path], ready), ready)


def _checked(task: Task, site: Site, command: Command, private: Sequence[Path], ready: str) -> Command:
    """Look for the answer from inside, hide what is found, and look again."""
    sandbox, cache = site.host.sandbox, site.host.cache
    base, merged = base_tree(site.repo, task), merged_tree(site.repo, task)
    closed = [path.resolve() for path in (*private, site.repo.path, cache / "bundles", cache / "tmp")]
    closed += [cache.parent / name for name in ("vaults", "benchmarks", "attempts", "mine-prs.sqlite")]
    # Where the home lies inside a folder that is let in, it is covered, and our own folders are laid on top.
    command = replace(command, hide=[path for path in (cache.parent, *closed) if command.shows(path)])
    wanted = copies.secrets(base, merged, layout_of(base, merged, task.paths))
    found = sorted(copies.find_copies(sandbox, command, wanted, base))
    command = replace(command, hide=[*command.hide, *found])

    given = {entry.blob for entry in Tree(site.repo, ready).entries.values()}
    later = [merged.id, *(it.new.blob for it in site.repo.changes(base.id, merged.id) if it.new.blob not in given)]
    probe = replace(command, env={**command.env, "OBJECTS": " ".join(later[:200])})
    needed = (*command.read, *command.write)
    apart = [path for path in (*closed, *found) if not any(it.is_relative_to(path) for it in needed)]
    if reached := copies.ask(sandbox, probe, _PROBE, *map(str, apart)):
        cause = "The seal does not hold: the answer can be reached from inside. Move it out of the tools' folders."
        raise StepError(cause, "\n".join(reached))
    return command
