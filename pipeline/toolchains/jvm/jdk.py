"""Finds the JDK."""

import os
import re
import shutil
from pathlib import Path

from ...errors import StepError
from ..protocol import Access

LACK = "No JDK was found. Install one, as with `apt install default-jdk`, or set JAVA_HOME."


def java_home() -> Path | None:
    javac = shutil.which("javac")
    homes = [os.environ.get("JAVA_HOME"), javac and Path(javac).resolve().parent.parent]
    return next((Path(home).resolve() for home in homes if home and Path(home, "bin/javac").exists()), None)


def version() -> str:
    release = (home := java_home()) and home / "release"
    found = release and release.is_file() and re.search(r'JAVA_VERSION="(.*)"', release.read_text(errors="replace"))
    return f"Java {found[1]}" if found else "Java"


def access() -> Access:
    if not (home := java_home()):
        raise StepError(f"{LACK} Then run again.")
    # conda keeps a JDK's libraries two folders up.
    prefix = home.parent.parent if (home.parent.parent / "conda-meta").is_dir() else home
    return Access({"JAVA_HOME": str(home)}, path=(home / "bin",), read=(prefix,))
