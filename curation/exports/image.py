"""The folder from which Docker builds a task's image. It carries our own grader, so that verdicts are the same."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import jinja2
from packaging.requirements import Requirement

from ... import pipeline
from ...pipeline import exported
from ...pipeline.git import Repo
from ...pipeline.records import Environment
from ..bundle import FrozenTask

_OWN_PYTHON = (3, 11)
_DEBIAN = "bookworm"
# The lines that bring each program, at a version.
_PROGRAMS = {
    "go": (f"COPY --from=golang:{{}}-{_DEBIAN} /usr/local/go /usr/local/go", "ENV PATH=/usr/local/go/bin:$PATH"),
    "rust": (
        f"COPY --from=rust:{{}}-{_DEBIAN} /usr/local/rustup /usr/local/rustup",
        f"COPY --from=rust:{{}}-{_DEBIAN} /usr/local/cargo /usr/local/cargo",
        "ENV RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH",
    ),
    "node": (f"COPY --from=node:{{}}-{_DEBIAN} /usr/local /opt/node", "ENV PATH=$PATH:/opt/node/bin"),
    "java": (
        "COPY --from=eclipse-temurin:{} /opt/java/openjdk /opt/java/openjdk",
        "ENV JAVA_HOME=/opt/java/openjdk PATH=/opt/java/openjdk/bin:$PATH",
    ),
    "maven": ("COPY --from=maven:{} /usr/share/maven /opt/maven", "ENV PATH=/opt/maven/bin:$PATH"),
    "gradle": ("COPY --from=gradle:{} /opt/gradle /opt/gradle", "ENV PATH=/opt/gradle/bin:$PATH"),
}


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.globals.update(home=exported.HOME, workspace=exported.WORKSPACE)
    return templates


def render(name: str, **values: object) -> str:
    return _templates().get_template(f"{name}.jinja").render(values)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="backslashreplace"))
    if path.suffix == ".sh":
        path.chmod(0o755)


def answer(it: FrozenTask) -> str:
    return json.dumps(exported.Answer(task=it.task, proof=it.proof).model_dump(mode="json"))


def _versions(environment: Environment) -> dict[str, str]:
    version = re.search(r"\d+(\.\d+)*", environment.runtime)
    if environment.toolchain in ("maven", "gradle", "sbt"):
        jdk = version[0].removeprefix("1.").partition(".")[0] if version else "latest"
        found = {"java": jdk, environment.toolchain: "3" if environment.toolchain == "maven" else "latest"}
    else:
        found = {environment.toolchain: version[0] if version else "latest"}
    return {name: version for name, version in found.items() if name in _PROGRAMS}


def unprovided(it: FrozenTask) -> list[str]:
    """The toolchains whose programs the user must add to the image."""
    return sorted({each.toolchain for each in it.task.environments} - {"python", *_PROGRAMS})


def _dockerfile(it: FrozenTask, role: str, holds_answer: bool) -> str:
    environments = it.task.environments
    runtimes = [each.runtime for each in environments if each.toolchain == "python"]
    pythons = [tuple(map(int, runtime.split("."))) for runtime in runtimes if re.fullmatch(r"3\.\d+", runtime)]
    versions = {name: version for each in environments for name, version in _versions(each).items()}
    return render(
        "Dockerfile",
        image=f"python:{'.'.join(map(str, max([_OWN_PYTHON, *pythons])))}-{_DEBIAN}",
        programs=[line.format(version) for name, version in sorted(versions.items()) for line in _PROGRAMS[name]],
        unprovided=unprovided(it),
        role=role,
        staged=holds_answer and role != "verifier",
    )


@cache
def _sources() -> dict[str, Path]:
    top = Path(pipeline.__file__).resolve().parent
    files = (path for path in sorted(top.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(top)): path for path in files}


def _with_dependencies(name: str, seen: set[str]) -> Iterator[str]:
    distribution = metadata.distribution(name)
    if distribution.name not in seen:
        seen.add(distribution.name)
        yield f"{distribution.name}=={distribution.version}"
        for needed in map(Requirement, distribution.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": ""}):
                yield from _with_dependencies(needed.name, seen)


@cache
def _requirements() -> str:
    """What the grader imports, at the versions that it has here."""
    used = (path for name, path in _sources().items() if name.endswith(".py") and not name.startswith("sources/"))
    code = "\n".join(path.read_text() for path in used)
    imported, providers = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", code)), metadata.packages_distributions()
    own = {_plain(Requirement(line).name) for line in metadata.requires("mine-prs") or () if "extra ==" not in line}
    names = {_plain(name) for module in imported for name in providers.get(module, ())} & own
    names |= {name for name in own if name.startswith("tree-sitter")}
    seen: set[str] = set()
    return "".join(sorted(f"{pin}\n" for name in sorted(names) for pin in _with_dependencies(name, seen)))


def _plain(name: str) -> str:
    return name.lower().replace("_", "-")


@dataclass(frozen=True)
class Contexts:
    """Writes build contexts. What several share is written once into `store`, and linked."""

    store: Path

    def _link(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)

    def write(self, folder: Path, it: FrozenTask, repo: Repo, role: str) -> None:
        """`role` is `agent`, `verifier` or `both`. The built image holds no answer."""
        if not (pack := self.store / f"{it.task.base}.pack").exists():
            with pack.open("wb") as file:
                repo.pack([it.task.base], file)
        self._link(pack, folder / "base.pack")
        for name, source in _sources().items():
            if not (kept := self.store / "pipeline" / name).exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, kept)
            self._link(kept, folder / "grader/mine_prs/pipeline" / name)
        write(folder / "grader/requirements.txt", _requirements())
        write(folder / "grader/run.sh", render("run.sh"))
        merged = repo.apply(it.task.base, it.task.solution, it.task.tests)
        installs_from_it = any(merged in each.details.values() for each in it.task.environments)
        task = it.task if installs_from_it else it.task.but(solution="", tests="")
        write(folder / "base.json", json.dumps(task.model_dump(mode="json"), indent=2))
        write(folder / "setup.sh", render("setup.sh", role=role))
        write(folder / "Dockerfile", _dockerfile(it, role, installs_from_it))
