import difflib
from textwrap import dedent


def patch(path, old, new):
    lines = (dedent(text).splitlines(keepends=True) for text in (old, new))
    return f"diff --git a/{path} b/{path}\n" + "".join(difflib.unified_diff(*lines, f"a/{path}", f"b/{path}"))
