"""Reads JUnit XML, which most test runners can write."""

from collections.abc import Callable, Iterable
from pathlib import Path

from junitparser import JUnitXml, JUnitXmlError, Skipped

from .protocol import Outcome, Report

_MESSAGE_CHARS = 2000


def read_junit(report: Report, files: Iterable[Path], test_id: Callable[[Path, str, str], str]) -> None:
    """Add the files' cases, named by `test_id(file, class name, name)`. A file that is cut short is `unloadable`."""
    for file in files:
        if file.is_symlink() or not file.is_file():  # code under test wrote it
            continue
        try:
            cases = [case for suite in JUnitXml.fromfile(str(file)) for case in suite]
        except (SyntaxError, ValueError, LookupError, RecursionError, JUnitXmlError) as error:
            report.unloadable[file.name] = f"The test report {file.name} is cut short or malformed: {error}"
            continue
        for case in cases:
            faults = [it for it in case.result if not isinstance(it, Skipped)]
            outcome: Outcome = "failed" if faults else "skipped" if case.result else "passed"
            message = next((it.message or it.text or "" for it in faults or case.result), "")
            report.add(test_id(file, case.classname or "", case.name or ""), outcome, message[:_MESSAGE_CHARS])
