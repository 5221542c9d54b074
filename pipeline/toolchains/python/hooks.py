"""A script for a project's own Python, 3.8 or later, inside the sandbox: calls the project's build backend.

It reports which files of the tree the backend read, since what it built holds for as long as those do.
"""

from __future__ import annotations

import email
import glob
import importlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from typing import Any

_SCRIPT = """#!/bin/sh
'''exec' "{python}" "$0" "$@"
' '''
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


def _watch(tree: str, read: set[str], started: set[str]) -> None:
    def note(path: Any) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            full = os.path.abspath(os.fsdecode(path))
            if full.startswith(tree + os.sep):
                read.add(full[len(tree) + 1 :])

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            note(args[0])
        elif event in ("subprocess.Popen", "os.system"):
            command = args[1] if event == "subprocess.Popen" else args[0]
            words = os.fsdecode(command).split() if isinstance(command, (str, bytes)) else list(command)
            started.update(os.path.basename(os.fsdecode(word)) for word in words[:1])
            for word in words:
                note(word)

    sys.addaudithook(hook)


def _load(name: str, path: list[str]) -> Any:
    sys.path[:0] = map(os.path.abspath, path)
    module, _, attributes = name.partition(":")
    backend = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    return backend


def _metadata_folder(backend: Any, out: str) -> str:
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        return os.path.join(out, backend.prepare_metadata_for_build_wheel(out))
    with zipfile.ZipFile(os.path.join(out, backend.build_wheel(out))) as wheel:
        wheel.extractall(out)
    return glob.glob(os.path.join(glob.escape(out), "*.dist-info"))[0]


def requires(backend: Any, out: str) -> dict[str, Any]:
    kind = "editable" if hasattr(backend, "build_editable") else "wheel"
    return {"requires": list(getattr(backend, "get_requires_for_build_" + kind, list)())}


def metadata(backend: Any, out: str) -> dict[str, Any]:
    with open(os.path.join(_metadata_folder(backend, out), "METADATA"), encoding="utf-8") as file:
        message = email.message_from_file(file)
    return {"name": message["Name"], "dependencies": message.get_all("Requires-Dist", [])}


def install(backend: Any, out: str) -> dict[str, Any]:
    packages, scripts = sysconfig.get_path("purelib"), sysconfig.get_path("scripts")
    before = set(os.listdir(packages))
    editable = hasattr(backend, "build_editable")
    if editable:
        with zipfile.ZipFile(os.path.join(out, backend.build_editable(out))) as wheel:
            wheel.extractall(packages)
    else:
        folder = _metadata_folder(backend, out)
        shutil.move(folder, os.path.join(packages, os.path.basename(folder)))
        if os.path.exists("setup.py"):
            subprocess.run([sys.executable, "setup.py", "build_ext", "--inplace", "--build-temp", out], check=True)
    for name in set(os.listdir(packages)) - before:
        folder = os.path.join(packages, name)
        if name.endswith(".dist-info"):
            _write_entry_points(folder, scripts)
        elif name.endswith(".data"):
            _place_data(folder, packages, scripts)
    return {"editable": editable}


def _write_script(path: str, content: bytes) -> None:
    if os.path.lexists(path):
        os.unlink(path)
    with open(path, "wb") as file:
        file.write(content)
    os.chmod(path, 0o755)


def _write_entry_points(folder: str, scripts: str) -> None:
    from importlib.metadata import Distribution

    for point in Distribution.at(folder).entry_points:
        if point.group in ("console_scripts", "gui_scripts"):
            module, _, function = (part.strip() for part in point.value.split("[")[0].partition(":"))
            text = _SCRIPT.format(python=sys.executable, module=module, first=function.split(".")[0], function=function)
            _write_script(os.path.join(scripts, point.name), text.encode())


def _place_data(folder: str, packages: str, scripts: str) -> None:
    for path in glob.glob(os.path.join(glob.escape(folder), "scripts", "*")):
        with open(path, "rb") as file:
            content = file.read()
        if content.startswith(b"#!python"):
            content = b"#!/usr/bin/env python" + content[len(b"#!python") :]
        _write_script(os.path.join(scripts, os.path.basename(path)), content)
    for kind, target in (("purelib", packages), ("platlib", packages), ("data", sys.prefix)):
        if os.path.isdir(os.path.join(folder, kind)):
            shutil.copytree(os.path.join(folder, kind), target, dirs_exist_ok=True)


def _imitate_history(tree: str, tag: str) -> None:
    git = ["git", "-C", tree, "-c", "user.name=mine-prs", "-c", "user.email=mine-prs@localhost"]
    for args in (["init", "-q"], ["add", "-A"], ["commit", "-qm", tag], ["tag", "-am", tag, tag]):
        subprocess.run(git + args, check=True)


def main(request: dict[str, Any]) -> None:
    read: set[str] = set()
    started: set[str] = set()
    if request["tag"]:
        _imitate_history(request["tree"], request["tag"])
    _watch(os.path.realpath(request["tree"]), read, started)
    step = {"requires": requires, "metadata": metadata, "install": install}[request["step"]]
    result = step(_load(request["backend"], request["path"]), tempfile.mkdtemp())
    result.update(read=sorted(read), started=sorted(started))
    with open(request["result"], "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
