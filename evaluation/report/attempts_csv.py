"""Reads results from anywhere: a CSV file of agent, task, passed and cost_usd, as a spreadsheet may have saved it."""

import csv
import io
import re
from pathlib import Path

from ...pipeline.errors import Problem
from ...pipeline.records import Traits
from ..results import Result

_NEEDED = ("agent", "task", "passed", "cost_usd")
_MOST_BYTES = 64 << 20
_MOST_ROWS = 1_000_000
_MOST_AGENTS = 500
_MOST_DOLLARS = 1e9
_MOST_CELLS = 5_000_000
_MOST_TITLE_LINES = 50
_PASSED = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "true", "yes", "y", "pass", "passed"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "false", "no", "n", "fail", "failed", "tampered"), False),
    **dict.fromkeys(("", "error"), None),
}
_UNKNOWN = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")


def _column(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def _find_header(path: Path, lines: io.StringIO) -> tuple[list[str], str, int]:
    """The columns, the separator and the line's number. Lines above it are a title."""
    for number, line in zip(range(1, _MOST_TITLE_LINES), lines, strict=False):
        for separator in ",;\t|":
            columns = [_column(cell) for cell in line.split(separator)]
            if all(name in columns for name in _NEEDED):
                if twice := [name for name in _NEEDED if columns.count(name) > 1]:
                    raise Problem(f"{path}, line {number}: two columns are named `{twice[0]}`. Remove one.")
                return columns, separator, number
    raise Problem(f"{path} has no header line with the columns {', '.join(_NEEDED)}. Add one.")


def _dollars(cell: str, separator: str) -> float | None:
    text = re.sub(r"us\$|usd|[$\s]", "", cell.lower())
    if text in _UNKNOWN:
        return None
    if "," in text and "." in text:  # the last of them is the decimal mark
        text = text.replace("," if text.rfind(".") > text.rfind(",") else ".", "")
    elif separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the cost `{cell}` may have a decimal comma or a thousands mark. Write it with a point")
    if not _NUMBER.fullmatch(text := text.replace(",", ".")) or float(text) > _MOST_DOLLARS:
        raise ValueError(f"`{cell}` is no cost. Write dollars, as 0.25, or leave it empty")
    return float(text)


def _result(row: dict[str, str], separator: str) -> Result:
    if not row.get("agent") or not row.get("task"):
        raise ValueError("it names no agent or no task. Fill them in, or remove the line")
    if (passed := row.get("passed", "").lower()) not in _PASSED:
        raise ValueError(f"`{passed}` is neither a pass nor a failure. Write 1 or 0, or leave it empty for an error")
    return Result(row["agent"], row["task"], _PASSED[passed], _dollars(row.get("cost_usd", ""), separator))


def read_attempts(path: Path) -> tuple[list[Result], dict[str, Traits]]:
    """The results, and each task's traits where the file has columns for them."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise Problem(f"{path} is over {_MOST_BYTES >> 20} MB. Keep only its columns {', '.join(_NEEDED)}.")
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError as error:
        raise Problem(f'{path} is not UTF-8. Save it as "CSV UTF-8".') from error
    columns, separator, above = _find_header(path, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    known = [name for name in Traits.model_fields if name in columns]
    results, traits = [], {}
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells) or (cells[0].lower() == columns[0] and list(map(_column, cells)) == columns):
                continue
            if any(cells[len(columns) :]):
                raise ValueError("it has more cells than the header. Put a number with a decimal comma in quotes")
            row = dict(zip(columns, cells, strict=False))
            results.append(result := _result(row, separator))
            if len(results) > _MOST_ROWS:
                raise ValueError(f"a report takes {_MOST_ROWS:,} attempts at most. Split the file")
            if known and result.task not in traits:
                traits[result.task] = Traits(**{name: row.get(name, "").lower() for name in known})
    except (ValueError, csv.Error) as error:
        raise Problem(f"{path}, line {above + reader.line_num}: {error}.") from error
    if not results:
        raise Problem(f"{path} has a header and no attempts. Add a line for each.")
    agents, tasks = len({it.agent for it in results}), len({it.task for it in results})
    if agents > _MOST_AGENTS or agents * tasks > _MOST_CELLS:
        raise Problem(
            f"{path} has {agents:,} agents and {tasks:,} tasks. A report takes {_MOST_AGENTS} agents, and "
            f"{_MOST_CELLS:,} pairs of agent and task. Check that the columns are named rightly, or split the file."
        )
    return results, traits
