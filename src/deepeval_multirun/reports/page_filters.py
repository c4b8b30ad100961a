"""The page's figures, which share the cases out by status, and its other filters."""

from __future__ import annotations

from dataclasses import dataclass

from deepeval_multirun.core.text import printable
from deepeval_multirun.records import Record
from deepeval_multirun.reports.status import Status, needs_review
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

MOST_FIGURES = 6
VIEWS = {
    "red": "Made the run red",
    "new": "New",
    "mended": "Known to fail, but passed",
    "fell": "Turned to fail",
    "rose": "Turned to pass",
    "split": "Split votes, runs or outputs",
    "review": "Low confidence, to review",
    "settled": "Settled by a person",
    "within": "With outputs settled by a person",
    "unfinished": "Runs of unfinished tests",
}
"""The filters that are no figures, since a case can be under several."""
_LONGEST_NAME = 300
_MILDEST_FIRST = (Outcome.INCONCLUSIVE, Outcome.PASS, None, Outcome.FAIL)


@dataclass(frozen=True)
class Figure:
    name: str
    words: str
    statuses: tuple[Status, ...]


def figures_of(summary: Summary) -> list[Figure]:
    """One for each status that occurs. If those are too many, the mildest share one."""
    statuses = [each for each in summary.counts if each is not Status.PASSED]
    shared = statuses[MOST_FIGURES - 2 :] if len(statuses) >= MOST_FIGURES else []
    figures = [_figure(each) for each in statuses if each not in shared]
    if shared:
        words = ", ".join(each.value.lower() for each in shared).capitalize()
        figures.append(Figure("others", words, tuple(shared)))
    return [*figures, _figure(Status.PASSED)]


def filters_with(record: Record, summary: Summary, figures: list[Figure]) -> list[str]:
    """The names of the filters that show this case. The page counts them, so none can disagree."""
    if record.run:  # Its test never ended, so it is no case.
        return ["unfinished"]
    status, runs = summary.status(record), summary.runs_of(record)
    within = [record, *runs, *(output for each in (record, *runs) for output in each.samples)]
    turns = {summary.check.turned.get(record.key(series)) for series in record.series}
    holds = {
        "all": True,
        **{figure.name: status in figure.statuses for figure in figures},
        "red": summary.is_red(record),
        "new": record.standing == "NEW",
        "mended": summary.is_mended(record),
        "split": any(each.split for each in within),
        "review": any(map(needs_review, (record, *runs))),
        "settled" if record.settled else "within": any(each.settled for each in within),
        "fell": False in turns,
        "rose": True in turns,
    }
    return [*(name for name, held in holds.items() if held), *_by_metric([record, *runs])]


def _figure(status: Status) -> Figure:
    return Figure(status.name.lower(), status.value, (status,))


def _by_metric(records: list[Record]) -> list[str]:
    """Over several runs, a metric counts once, under its worst outcome."""
    voted = [series for each in records if each.kind == "votes" for series in each.series]
    worst, others = {}, {}
    for series in sorted(voted, key=lambda each: _MILDEST_FIRST.index(each.outcome)):
        name = printable(series.metric or series.label, _LONGEST_NAME)
        worst[name] = f"{Status.of_outcome(series.outcome).name.lower()}:{name}"
        others[f"all:{name}"] = True
        if series.split:
            others[f"split:{name}"] = True
    return [*others, *worst.values()]
