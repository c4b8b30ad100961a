"""The page's figures. Each is a tag on cases, so its count and its filter cannot disagree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from deepeval_multirun.core.text import printable
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome


class Figure(NamedTuple):
    tag: str
    name: str
    meaning: str = ""
    tone: str = ""


_FIGURES = (
    Figure("all", "All", "cases"),
    Figure("passed", "Passed", tone="passed"),
    Figure("unpassed", "Did not pass", tone="failed"),
    Figure("failed", "Failed", "of those", "failed"),
    Figure("inconclusive", "Inconclusive", "of those", "inconclusive"),
    Figure("advisory", "Advisory", "fail no test"),
    Figure("error", "No verdict", "after errors", "error"),
    Figure("skipped", "Skipped"),
    Figure("split", "Split", "not unanimous"),
    Figure("review", "To review", "under 80% agree"),
    Figure("settled", "Settled", "by a person"),
    Figure("within", "Settled within", "runs or outputs"),
    Figure("regressed", "Regressed", "beyond chance", "failed"),
    Figure("fell", "Turned to fail", "since the baseline", "failed"),
    Figure("rose", "Turned to pass", "since the baseline", "passed"),
    Figure("unfinished", "Stray runs", "of unfinished tests"),
    Figure("labelled", "Labelled", "by a person"),
)
_ALWAYS = {"all", "passed", "unpassed", "split", "review", "labelled"}
_TAGS = {
    Outcome.PASS: "passed",
    Outcome.FAIL: "failed",
    Outcome.INCONCLUSIVE: "inconclusive",
    None: "error",
}


def tags(record: Record, parts: Sequence[Record], summary: Summary) -> list[str]:
    """`parts` are its runs. Those of a test that never ended are no cases, and count as none."""
    if record.run:
        return ["unfinished"]
    within = [record, *parts, *(output for each in (record, *parts) for output in each.samples)]
    turned = summary.comparison.turned if summary.comparison else {}
    turns = {turned.get(record.key(series)) for series in record.series}
    holds = {
        "all": True,
        "skipped" if record.skipped and not record.outcome else _TAGS[record.outcome]: True,
        "unpassed": says.failed(record),
        "advisory": record.advisory and says.failed(record),
        "split": any(each.split for each in within),
        "review": any(map(says.needs_review, (record, *parts))),
        "settled": record.settled,
        "within": not record.settled and any(each.settled for each in within),
        "regressed": summary.regressed(record),
        "fell": False in turns,
        "rose": True in turns,
    }
    voted = (series for each in (record, *parts) if each.kind == "votes" for series in each.series)
    return [*(tag for tag, held in holds.items() if held), *_metric_tags(voted)]


def figures(cases: Sequence[dict[str, Any]]) -> list[Figure]:
    """Those that say something about this run."""
    shown = _ALWAYS.union(*(case["tags"] for case in cases))
    if "inconclusive" not in shown:
        shown.discard("failed")  # It would only repeat "Did not pass".
    return [figure for figure in _FIGURES if figure.tag in shown]


def metric_names(cases: Sequence[dict[str, Any]]) -> list[str]:
    every = {tag for case in cases for tag in case["tags"]}
    return sorted(tag.removeprefix("all:") for tag in every if tag.startswith("all:"))


def _metric_tags(voted: Iterable[Series]) -> Iterator[str]:
    """Over several runs, a metric counts once, under its worst outcome."""
    by_name = defaultdict(list)
    for series in voted:
        by_name[printable(series.metric or series.label, 300)].append(series)
    for name, every in by_name.items():
        yield f"all:{name}"
        outcomes = {series.outcome for series in every}
        if worst := [each for each in (Outcome.FAIL, None, Outcome.PASS) if each in outcomes]:
            yield f"{_TAGS[worst[0]]}:{name}"
        if any(series.split for series in every):
            yield f"split:{name}"
