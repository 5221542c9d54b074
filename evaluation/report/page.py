"""Writes a report as files: one page that needs nothing else, its charts, and its data."""

import base64
import json
from dataclasses import asdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..money import dollars
from .charts import charts
from .findings import Findings, percent


def write(findings: Findings, folder: Path) -> Path:
    """Returns the page's path."""
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {
        "dollars": dollars,
        "percent": percent,
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    drawn = charts(findings)
    routing = {"unsupported": findings.routing} if isinstance(findings.routing, str) else asdict(findings.routing)
    data = {
        "agents": [findings.record(it) for it in findings.standings],
        "advice": findings.advice,
        "close_calls": findings.close_calls,
        "breakdowns": list(map(asdict, findings.breakdowns)),
        "saturated": findings.saturated,
        "never_solved": findings.never_solved,
        "notes": findings.notes,
    }
    files = {
        **{f"{chart.name}.svg": chart.svg for chart in drawn},
        "routing.json": json.dumps(routing, indent=2).encode() + b"\n",
        "report.json": json.dumps(data, indent=2).encode() + b"\n",
        "report.html": templates.get_template("report.html.jinja").render(it=findings, charts=drawn).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder / "report.html"
