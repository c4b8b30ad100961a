"""One self-contained page. Its text stays text, and only its own script may run.

The template holds what is said of the whole run. The cases are data, which the script draws.
"""

from __future__ import annotations

import base64
import hashlib
import json
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from deepeval_multirun.analysis.calibration import Calibration
from deepeval_multirun.core.text import printable
from deepeval_multirun.gate import SUITE
from deepeval_multirun.reports import calibration as trust
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.page_cases import case_rows
from deepeval_multirun.reports.page_figures import figures, metric_names
from deepeval_multirun.reports.page_labels import label_data
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage.labels import Labels

_SCRIPTS = ("dom", "csv", "labels", "plots", "case", "labelling", "list", "queue", "main")


def render_html(
    summary: Summary, labels: Labels | None = None, calibration: Calibration | None = None
) -> str:
    cases = case_rows(summary)
    data = {"cases": cases, **label_data(summary.records, labels or Labels(), calibration)}
    script = "\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS)
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters["text"] = printable
    return jinja.from_string(_read("page.html")).render(
        summary=summary,
        says=says,
        calibration=calibration,
        trust=trust,
        figures=figures(cases),
        metrics=metric_names(cases),
        suite=SUITE,
        # With no "<" in it, no text can end the element.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        style=_read("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
