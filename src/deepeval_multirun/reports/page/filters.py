"""Defines the filters of the report's page, and decides which of them show each case.

There are three kinds. Status filters are the large buttons with a count, which the template and
the scripts call "figures"; each case is under exactly one. The menu's filters can overlap. Metric
filters have names such as "failed:Tone", and are the cells of the table of cases by metric.

Each case carries the names of the filters that show it, and the page counts those. So a count
cannot disagree with its list.
"""

from __future__ import annotations

from dataclasses import dataclass

from deepeval_multirun.core.text import printable
from deepeval_multirun.records import Record
from deepeval_multirun.reports.status import Status, needs_review
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

MENU_FILTERS = {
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
"""The title of each filter in the menu, by its name."""

_MAX_STATUS_FILTERS = 6
_MAX_NAME_LENGTH = 300
_OUTCOMES_MILDEST_FIRST = (Outcome.INCONCLUSIVE, Outcome.PASS, None, Outcome.FAIL)


@dataclass(frozen=True)
class StatusFilter:
    """A button that counts and shows the cases with these statuses."""

    name: str
    title: str
    statuses: tuple[Status, ...]

    @classmethod
    def of_status(cls, status: Status) -> StatusFilter:
        return cls(status.name.lower(), status.value, (status,))


def status_filters(summary: Summary) -> list[StatusFilter]:
    """Returns a filter for each status that occurs, and last, always, one for "Passed".

    If that would be too many, the mildest statuses share one.
    """
    statuses = [status for status in summary.status_counts if status is not Status.PASSED]
    passed = StatusFilter.of_status(Status.PASSED)
    if len(statuses) < _MAX_STATUS_FILTERS:
        return [*map(StatusFilter.of_status, statuses), passed]
    room = _MAX_STATUS_FILTERS - 2  # The shared filter and "Passed" take the other two places.
    worst, mildest = statuses[:room], statuses[room:]
    title = ", ".join(status.value.lower() for status in mildest).capitalize()
    shared = StatusFilter("others", title, tuple(mildest))
    return [*map(StatusFilter.of_status, worst), shared, passed]


def filters_showing(record: Record, summary: Summary, by_status: list[StatusFilter]) -> list[str]:
    """Returns the names of all the filters that show this record."""
    if record.is_inside_marked_test:  # It is listed alone only if its test never ended.
        return ["unfinished"]
    status = summary.status(record)
    with_runs = [record, *summary.runs_of(record)]
    with_outputs = with_runs + [output for part in with_runs for output in part.samples]
    shows = {
        "all": True,
        **{button.name: status in button.statuses for button in by_status},
        "red": summary.is_red(record),
        "new": record.standing == "NEW",
        "mended": summary.is_mended(record),
        "split": any(part.split for part in with_outputs),
        "review": any(needs_review(part) for part in with_runs),
        "settled": record.settled,
        "within": not record.settled and any(part.settled for part in with_outputs),
        "fell": any(summary.turned_to_fail(record, series) for series in record.series),
        "rose": any(summary.turned_to_pass(record, series) for series in record.series),
    }
    return [name for name, is_shown in shows.items() if is_shown] + _metric_filters(with_runs)


def _metric_filters(records: list[Record]) -> list[str]:
    """Returns "all:", "split:" and "<status>:" names for each metric of one case's records.

    Over several runs of a marked test, a metric counts once, under its worst outcome.
    """
    voted = [series for record in records if record.kind == "votes" for series in record.series]
    names = []
    worst_by_metric = {}
    for series in sorted(voted, key=lambda series: _OUTCOMES_MILDEST_FIRST.index(series.outcome)):
        metric = printable(series.metric or series.label, _MAX_NAME_LENGTH)
        worst_by_metric[metric] = Status.of_outcome(series.outcome)
        names.append(f"all:{metric}")
        if series.split:
            names.append(f"split:{metric}")
    names += [f"{status.name.lower()}:{metric}" for metric, status in worst_by_metric.items()]
    return list(dict.fromkeys(names))
