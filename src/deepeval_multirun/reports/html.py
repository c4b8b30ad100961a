"""Renders the HTML pages: the report of a run, and those of `diff` and `compare-judges`.

Each page is one self-contained file. A template from `templates/` lays out what is said of the
whole run. The cases are embedded as JSON, built by `page/`, and drawn by the files in `scripts/`.
Users' text is always escaped, and the page's security policy lets only its own script run.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from deepeval_multirun.analysis.calibration import Calibration
from deepeval_multirun.analysis.comparison import Comparison
from deepeval_multirun.analysis.judges import JudgeComparison
from deepeval_multirun.core.text import dollars, printable, shortened
from deepeval_multirun.records import Record
from deepeval_multirun.reports import calibration as calibration_report
from deepeval_multirun.reports import diff, judges, phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.page.cases import criteria_data, run_cases_data
from deepeval_multirun.reports.page.filters import MENU_FILTERS, status_filters
from deepeval_multirun.reports.page.judges import judges_data, outputs_to_show
from deepeval_multirun.reports.page.labels import diff_queue_data, labels_data, run_queues_data
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage.labels import Labels

# The files in `scripts/` that each of these pages needs. They are joined in this order, and share
# one scope. A page's own script follows them, and "main" comes last.
_SHARED_SCRIPTS = (
    "dom",
    "log",
    "csv",
    "kept",
    "standing",
    "labels",
    "name",
    "form",
    "plots",
    "case",
    "labelling",
    "queue",
)


def render_html(
    summary: Summary, labels: Labels | None = None, calibration: Calibration | None = None
) -> str:
    """Returns the report of one run as a page."""
    cases = run_cases_data(summary)
    data = {
        "cases": cases,
        **run_queues_data(summary.records, calibration),
        "criteria": criteria_data(summary.records),
        **labels_data(summary.records, labels),
    }
    filters_in_use = {name for case in cases for name in case["figures"]}
    metrics = [name.removeprefix("all:") for name in filters_in_use if name.startswith("all:")]
    return render_template(
        "page.html",
        summary=summary,
        account=Account(summary),
        phrases=phrases,
        calibration=calibration,
        calibration_report=calibration_report,
        status_filters=status_filters(summary),
        menu_filters={
            name: title for name, title in MENU_FILTERS.items() if name in filters_in_use
        },
        metrics=sorted(metrics),
        tags=sorted({tag for case in cases for tag in case.get("tags", ())}),
        **_script_values(data, own_scripts=["list"]),
    )


def render_diff(comparison: Comparison, labels: Labels | None = None) -> str:
    """Returns the page that compares two runs."""
    outputs = [output for pair in comparison.to_label for output in pair]
    data = {
        **diff_queue_data(comparison.to_label),
        "criteria": criteria_data(outputs),
        **labels_data(outputs, labels),
    }
    return render_template(
        "diff.html",
        comparison=comparison,
        says=diff,
        outputs=_count_distinct_outputs,
        **_script_values(data),
    )


def _count_distinct_outputs(case: Record) -> list[tuple[Record, int]]:
    """Returns each distinct output of a case and how often it came, with the failures first."""
    copies: dict[object, list[Record]] = {}
    for output in case.samples or [case]:
        copies.setdefault((output.fingerprint, output.output, output.outcome), []).append(output)
    failures_first = sorted(copies.values(), key=lambda same: same[0].passed)
    return [(same[0], len(same)) for same in failures_first]


def render_judges(comparison: JudgeComparison, labels: Labels | None = None) -> str:
    """Returns the page that compares two judges on the same outputs."""
    shown = outputs_to_show(comparison.shared)
    of_both_runs = [side.output for shared in shown for side in (shared.before, shared.after)]
    data = {
        **judges_data(shown),
        "criteria": criteria_data(of_both_runs),
        **labels_data(comparison.labelled_run, labels),
    }
    return render_template(
        "judges.html",
        comparison=comparison,
        judges_report=judges,
        **_script_values(data, own_scripts=["judges"]),
    )


def _script_values(data: dict[str, Any], own_scripts: Sequence[str] = ()) -> dict[str, str]:
    """Returns what `base.html` embeds: the data, the script, and the hash that lets it run."""
    folder = files(__package__) / "scripts"
    script = "\n".join(
        (folder / f"{name}.js").read_text(encoding="utf-8")
        for name in (*_SHARED_SCRIPTS, *own_scripts, "main")
    )
    data_json = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return {
        # With no "<" in the JSON, no text in it can close its <script> element.
        "data": data_json.replace("<", r"\u003c"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def render_template(template: str, **values: object) -> str:
    """Fills a template from `templates/`.

    HTML is escaped automatically. The filter `text(limit)` also cuts a long text, and spells out
    its control characters.
    """
    jinja = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(text=printable, shortened=shortened, dollars=dollars)
    return jinja.get_template(template).render(values)
