"""Words what a stopping rule will decide and cost, before anything is spent, for `plan`.

A *call* here is the unit that is being planned: a vote, a run of a marked test, a sample of a rate
or, in `plan_confirming.py`, a whole verdict.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.analysis.evidence import without_confirming_outputs
from deepeval_multirun.core.text import dollars, plural
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series, cost_without_the_cache
from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.rules import Outcome, Rule

Call = Literal["vote", "verdict", "sample"]

_MIN_COLUMN_WIDTH = 8


@dataclass(frozen=True)
class Price:
    """The mean price of one call in an earlier run, as if that run had used no cache.

    A vote or a sample is priced on all of a case's metrics together, and a verdict on one of them.
    """

    requests: float
    dollars: float | None
    """None if any request has no known price."""
    cases: int
    """The number of cases in that run."""
    votes: float
    """How many votes one call takes on one metric."""

    @classmethod
    def from_records(cls, records: Sequence[Record], call: Call) -> Price:
        """Measures the price in a run's records. Raises ConfigError if no judge was asked."""
        paid = _records_that_asked_a_judge(records, call)
        if not paid:
            raise ConfigError(f"The results hold no {call} for which a judge was asked.")
        checks = [(record, series) for record in paid for series in record.series if series.trials]
        requests = cost = votes = 0.0
        is_priced = True
        for record, series in checks:
            votes_per_call = _votes_per_verdict(record, series) if call == "verdict" else 1
            share_of_trials = votes_per_call / len(series.trials)
            votes += votes_per_call
            requests += (series.requests + series.cached) * share_of_trials
            cost_of_trials = cost_without_the_cache(series.trials)
            if cost_of_trials is None:
                is_priced = False
            else:
                cost += cost_of_trials * share_of_trials
        calls = len(checks) if call == "verdict" else len(paid)
        return cls(
            requests=requests / calls,
            dollars=cost / calls if is_priced else None,
            cases=sum(not record.is_inside_marked_test for record in records),
            votes=votes / len(checks),
        )

    def requests_and_cost(self, calls: float) -> list[str]:
        """Words the requests and the dollars that so many calls take, as two cells of a table."""
        cost = None if self.dollars is None else calls * self.dollars
        return [f"{calls * self.requests:,.0f}", dollars(cost)]


def _records_that_asked_a_judge(records: Sequence[Record], call: Call) -> list[Record]:
    if call == "sample":
        candidates = [record for record in records if record.kind == "rate"]
    else:
        # The outputs that confirming added follow a failure, so they are no fair sample.
        candidates = [
            output
            for record in records
            for output in without_confirming_outputs(record).voted_outputs
        ]
    return [record for record in candidates if record.requests or record.cached]


def _votes_per_verdict(output: Record, series: Series) -> float:
    """Returns how many votes a verdict took, or would have taken if it had not been screened."""
    if not (series.screened and series.rule):
        return len(series.trials)
    if output.settings.get("strategy") == "fixed":
        return series.rule.limit
    if_all_pass = forecast(series.rule, 1.0).mean_trials
    return max(len(series.trials), if_all_pass)


def align_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yields the lines of a table, with each cell right-aligned under the first row's header."""
    widths = [max(len(title), _MIN_COLUMN_WIDTH) for title in rows[0]]
    for row in rows:
        yield " ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=False))


def plan_lines(
    rule: Rule, true_rates: Sequence[float], cases: int, price: Price | None = None
) -> Iterator[str]:
    """Yields a table of how the rule ends, and what a suite costs, at each true pass rate."""
    yield f"To pass, a case needs {rule.describe()} calls. The suite has {plural(cases, 'case')}."
    yield ""
    header = [
        "True rate",
        "Pass",
        "Fail",
        "Inconclusive",
        "Calls/case",
        "Suite green",
        "Suite calls",
    ]
    if price:
        header += ["Requests", "Cost"]
    yield from align_table([header, *(_plan_row(rule, rate, cases, price) for rate in true_rates)])
    yield ""
    yield "Exact, for independent calls. A call is one vote, run or sample; one vote can"
    yield "take several judge requests. The suite's figures put every case at that rate."


def _plan_row(rule: Rule, true_rate: float, cases: int, price: Price | None) -> list[str]:
    expected = forecast(rule, true_rate)
    # Rounding can put a chance just above 1, which the power would magnify.
    all_cases_pass = min(1.0, expected.chances[Outcome.PASS]) ** cases
    suite_calls = expected.mean_trials * cases
    row = [
        f"{true_rate * 100:g}%",
        *(f"{expected.chances[outcome]:.2%}" for outcome in Outcome),
        f"{expected.mean_trials:.2f}",
        f"{all_cases_pass:.2%}",
        f"{suite_calls:,.0f}",
    ]
    if price:
        row += price.requests_and_cost(suite_calls)
    return row
