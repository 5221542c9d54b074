"""Files, other than build scripts, by which a patch could steer a JVM's tests or stand in for their framework."""

import re
from collections.abc import Callable, Iterator

from ...git import SYMLINK, Tree
from .sources import SUFFIXES

LOADS_ITSELF = re.compile(
    r"(^|/)((junit-platform|kotest|archunit)\.properties|testng[^/]*\.xml|SpockConfig\.groovy"
    r"|org\.(junit|testng|apache\.maven|spockframework|mockito)\.[\w.]*[A-Z]\w+)$"
    r"|\.(class|jar)$|(^|/)(\.gradle|target/((test-)?classes|generated-[\w-]+|streams|config-classes|scala-[\d.]+"
    r"|maven-status))/"
)
"""What a test runner picks up by itself, or would take for its own classes or for the build's output."""
FOR_TESTS = re.compile(
    r"(?i)test|junit|mock|assertj|hamcrest|truth|spock|munit|scalacheck|specs2|jqwik|awaitility|archunit|surefire"
)
"""In the name or declaration of a library: held-out tests may need it just as the task has it."""

_TOOL = re.compile(r"(?i)^version$|plugin|compiler|maven|gradle|jacoco|jdk|(java|kotlin|scala)(?![a-z])")
# The compiler runs these on the tests' sources.
_REWRITES_TESTS = re.compile(
    r"(^|/)(javax\.annotation\.processing\.Processor|com\.sun\.source\.util\.Plugin"
    r"|org\.codehaus\.groovy\.(transform\.ASTTransformation|runtime\.ExtensionModule))$"
)
_FRAMEWORKS = (
    "org.junit", "junit", "org.opentest4j", "org.testng", "org.hamcrest", "org.assertj", "com.google.common.truth",
    "org.mockito", "net.jqwik", "org.spockframework", "spock", "io.kotest", "io.mockk", "kotlin", "scala",
    "org.scalatest", "org.scalactic", "org.scalacheck", "org.specs2", "munit", "utest", "zio.test", "sbt", "org.gradle",
    "org.apache.maven.surefire", "com.novocode.junit", "com.github.sbt.junit",
)  # fmt: skip
_SOURCE_ENDINGS = tuple(map(str.encode, SUFFIXES))
_NOT_CODE = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|//[^\n\r]*|/\*[\s\S]*?\*/')
_PACKAGE = re.compile(r"(?<![\w.`])package\s+(object\s+)?([\w`]+(?:\s*\.\s*[\w`]+)*)\s*([{:])?")


def is_patchs_version(name: str) -> bool:
    """Whether a version of this name is a library's, and so for a patch to choose."""
    return not (FOR_TESTS.search(name) or _TOOL.search(name))


def _frameworks_entered(source: bytes) -> Iterator[str]:
    """A compiler goes by a file's `package` clauses, wherever the file lies. Scala's may be chained or nested."""
    text = re.sub(r"\\u+([0-9a-fA-F]{4})", lambda it: chr(int(it[1], 16)), source.decode(errors="replace"))
    around = {""}
    for is_object, name, opens in _PACKAGE.findall(_NOT_CODE.sub(" ", text)):
        inner = {outer + re.sub(r"[\s`]|_root_\.", "", name) + "." for outer in around}
        yield from (it for it in _FRAMEWORKS if any(package.startswith(it + ".") for package in inner))
        inner = {package for package in inner if any(it.startswith(package) for it in _FRAMEWORKS)}
        around = around | inner if is_object or opens else inner


def _is_developed_in(tree: Tree, framework: str, is_test: Callable[[str], bool]) -> bool:
    folder = re.compile(rf"(^|/)(src/\w+/[^/]+|java|src)/{framework.replace('.', '/')}/")
    return any(folder.search(path) and path.endswith(SUFFIXES) and not is_test(path) for path in tree.entries)


def impostors(patched: Tree, merged: Tree, is_test: Callable[[str], bool]) -> list[str]:
    """The patch's classes in a test framework's packages, and its compiler plugins where the task has none."""
    paths = [it.path for it in patched.repo.changes(merged.id, patched.id) if not it.deleted]
    sources = patched.read_all(path for path in paths if path.endswith(SUFFIXES))
    # Through a link, the compiler would read a file that was not looked at here.
    links = {it for it in sources if patched.entries[it].mode == SYMLINK and not sources[it].endswith(_SOURCE_ENDINGS)}
    return [
        *links,
        *(path for path in paths if _REWRITES_TESTS.search(path) and path not in merged),
        *(
            path
            for path, source in sources.items()
            if any(not _is_developed_in(merged, it, is_test) for it in set(_frameworks_entered(source)))
        ),
    ]
