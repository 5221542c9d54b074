"""Which test files can reach a set of modules through imports. It errs toward more."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

_IMPORT = re.compile(r"\bfrom[ \t]+([\w.]+)[ \t]+import[ \t]*(\([^)]*\)|(?:\\\n|.)*)|\bimport[ \t]+((?:\\\n|.)*)")
# As in mock.patch("shop.cart.total") and pytest_plugins.
_DOTTED_STRING = re.compile(r"""["']([A-Za-z_][\w.]*)(?::\w+)?["']""")
_DYNAMIC = re.compile(
    r"\b(import_module|__import__|runpy|pkgutil|entry_points|spec_from_\w+|sys\.executable|subprocess|pytester)\b"
)


def _module(path: str) -> list[str]:
    return path.removesuffix(".py").removesuffix("/__init__").split("/")


def _mentioned(path: str, source: str) -> Iterator[list[str]]:
    for package, names, plain in _IMPORT.findall(source):
        dots = len(package) - len(package.lstrip("."))
        stem = [*(path.split("/")[:-dots] if dots else ()), *filter(None, package.split("."))]
        yield stem
        yield from ([*stem, *name.split(".")] for name in re.findall(r"[\w.]+", names or plain))
    yield from (name.split(".") for name in _DOTTED_STRING.findall(source))


def reaching(sources: Mapping[str, bytes], changed: Collection[str]) -> set[str]:
    """The files of `sources` that may run one of the changed ones. One that imports by a computed name may run any."""
    users: dict[str, set[str]] = {}
    dynamic = []
    for path, content in sources.items():
        source = content.decode(errors="replace")
        if _DYNAMIC.search(source):
            dynamic.append(path)
        # Importing a.b.c runs a and a.b too, and so does being a.b.c.
        for parts in (*_mentioned(path, source), _module(path)[:-1]):
            for end in range(1, len(parts) + 1):
                users.setdefault(".".join(parts[:end]), set()).add(path)
    found = set()
    waiting = [*changed, *dynamic]
    while waiting:
        if (path := waiting.pop()) in found:
            continue
        found.add(path)
        parts = _module(path)
        for start in range(len(parts)):  # any folder above it may be on sys.path
            waiting += users.get(".".join(parts[start:]), ())
        if posixpath.basename(path) == "conftest.py":
            waiting += (other for other in sources if other.startswith(path.removesuffix("conftest.py")))
    return found
