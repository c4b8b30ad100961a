"""One self-contained page. Its text stays text, and only its own script may run.

The template holds what is said of the whole run. The cases are data, which the script draws.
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
from deepeval_multirun.reports import calibration as trust
from deepeval_multirun.reports import diff, judges, phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.page_cases import case_rows, criteria
from deepeval_multirun.reports.page_filters import VIEWS, figures_of
from deepeval_multirun.reports.page_judges import judges_data, outputs_to_show
from deepeval_multirun.reports.page_labels import diff_queue, label_data, report_queues
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage.labels import Labels

_LABELS = ("log", "csv", "kept", "standing", "labels", "name", "form")
_LABELLING = ("dom", *_LABELS, "plots", "case", "labelling", "queue")


def render_html(
    summary: Summary, labels: Labels | None = None, calibration: Calibration | None = None
) -> str:
    cases = case_rows(summary)
    filters = {name for case in cases for name in case["figures"]}
    queues = report_queues(summary.records, calibration)
    data = {"cases": cases, **queues, "criteria": criteria(summary.records)}
    return render_page(
        "page.html",
        summary=summary,
        account=Account.of(summary),
        phrases=phrases,
        calibration=calibration,
        trust=trust,
        figures=figures_of(summary),
        views={name: words for name, words in VIEWS.items() if name in filters},
        metrics=sorted(each.removeprefix("all:") for each in filters if each.startswith("all:")),
        tags=sorted({tag for case in cases for tag in case.get("tags", ())}),
        **_scripted(data, summary.records, labels, "list"),
    )


def render_diff(comparison: Comparison, labels: Labels | None = None) -> str:
    outputs = [output for both in comparison.to_label for output in both]
    data = {**diff_queue(comparison.to_label), "criteria": criteria(outputs)}
    script = _scripted(data, outputs, labels)
    return render_page("diff.html", comparison=comparison, says=diff, outputs=_outputs, **script)


def render_judges(comparison: JudgeComparison, labels: Labels | None = None) -> str:
    shown = outputs_to_show(comparison.shared)
    told = criteria(side.output for each in shown for side in (each.before, each.after))
    data = {**judges_data(shown), "criteria": told}
    script = _scripted(data, comparison.labelled_run, labels, "judges")
    return render_page("judges.html", comparison=comparison, says=judges, **script)


def _scripted(
    data: dict[str, Any], records: Sequence[Record], labels: Labels | None, *more: str
) -> dict[str, str]:
    """What a page needs in order to label these records' outputs."""
    data = {**data, **label_data(records, labels)}
    paths = (files(__package__) / "scripts" / f"{name}.js" for name in (*_LABELLING, *more, "main"))
    script = "\n".join(each.read_text(encoding="utf-8") for each in paths)
    return {
        # With no "<" in it, no text can end the element.
        "data": json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _outputs(record: Record) -> list[tuple[Record, int]]:
    """Each distinct output and how often it came, with the failures first."""
    copies: dict[object, list[Record]] = {}
    for output in record.samples or [record]:
        copies.setdefault((output.fingerprint, output.output, output.outcome), []).append(output)
    return sorted(((same[0], len(same)) for same in copies.values()), key=lambda o: o[0].passed)


def render_page(template: str, **values: object) -> str:
    jinja = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(text=printable, shortened=shortened, dollars=dollars)
    return jinja.get_template(template).render(values)
