"""One self-contained page. All its text is escaped, and only its own script may run."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from deepeval_multirun.core.text import dollars, plural, printable
from deepeval_multirun.records import Series
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.summary import Summary

_TALLEST_STACK = 5


@dataclass(frozen=True)
class Mark:
    x: float
    level: int
    score: float
    passed: bool | None
    more: int
    """The size of a stack too tall to draw, on its top mark; else 0."""


@dataclass(frozen=True)
class Plot:
    low: float
    high: float
    threshold_x: float | None
    marks: list[Mark]


def render_html(summary: Summary) -> str:
    style, script, page = (
        files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("css", "js", "html")
    )
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters.update(text=printable, dollars=dollars, plural=plural)
    jinja.tests["in_need_of_review"] = says.needs_review
    return jinja.from_string(page).render(
        summary=summary,
        says=says,
        plot=_plot,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _plot(series: Series) -> Plot:
    """Positions in percent. Votes with nearly the same score are stacked."""
    values = [0.0, 1.0, series.threshold or 0.0, *series.scores]
    low, high = min(values), max(values)

    def x(value: float) -> float:
        return round(100 * (value - low) / (high - low), 0)

    scored = [(x(t.score), t.score, t.passed) for t in series.trials if t.score is not None]
    heights = Counter(place for place, _, _ in scored)
    drawn: Counter[float] = Counter()
    marks = []
    for place, score, passed in scored:
        drawn[place] += 1
        if drawn[place] <= _TALLEST_STACK:
            cut = drawn[place] == _TALLEST_STACK < heights[place]
            marks.append(Mark(place, drawn[place] - 1, score, passed, heights[place] * cut))
    return Plot(low, high, None if series.threshold is None else x(series.threshold), marks)
