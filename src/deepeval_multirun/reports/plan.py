"""What a stopping rule will cost and decide, before anything is spent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.analysis.levels import unconfirmed
from deepeval_multirun.core.text import dollars, plural
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series, cost_without_the_cache
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Outcome, Rule


@dataclass(frozen=True)
class Price:
    """What a run paid, with no cache, for one call.

    A vote or a sample is priced on all of a case's metrics, and a verdict on one of them.
    """

    requests: float
    dollars: float | None
    cases: int
    votes: float
    """How many votes one call takes on one metric."""

    @classmethod
    def of(cls, records: Sequence[Record], call: Literal["vote", "verdict", "sample"]) -> Price:
        paid = (
            [r for r in records if r.kind == "rate"]
            if call == "sample"
            else [output for record in records for output in unconfirmed(record).voted_outputs]
        )
        if not (paid := [each for each in paid if each.requests or each.cached]):
            raise ConfigError(f"The results hold no {call} for which a judge was asked.")
        judged = [(record, series) for record in paid for series in record.series if series.trials]
        requests = cost = votes = 0.0
        is_priced = True
        for record, series in judged:
            votes_in_a_call = _votes_in_a_verdict(record, series) if call == "verdict" else 1
            share = votes_in_a_call / len(series.trials)
            votes += votes_in_a_call
            requests += (series.requests + series.cached) * share
            whole = cost_without_the_cache(series.trials)
            cost, is_priced = cost + (whole or 0) * share, is_priced and whole is not None
        calls = len(judged) if call == "verdict" else len(paid)
        cases = sum(not record.run for record in records)
        return cls(
            requests / calls, cost / calls if is_priced else None, cases, votes / len(judged)
        )

    def cells(self, calls: float) -> list[str]:
        return [f"{calls * self.requests:,.0f}", dollars(self.dollars and calls * self.dollars)]


def _votes_in_a_verdict(output: Record, votes: Series) -> float:
    """How many votes a verdict took, or would have taken if it had not been screened."""
    if not (votes.screened and votes.rule):
        return len(votes.trials)
    if output.settings.get("strategy") == "fixed":
        return votes.rule.limit
    if_all_pass = forecast(votes.rule, 1.0).mean_trials
    return max(len(votes.trials), if_all_pass)


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The lines of a table whose first row is its head."""
    widths = [max(len(column), 8) for column in rows[0]]
    return (" ".join(map(str.rjust, row, widths)) for row in rows)


def plan_lines(
    rule: Rule, rates: Sequence[float], cases: int, price: Price | None = None
) -> Iterator[str]:
    yield f"To pass, a case needs {rule.describe()} calls. The suite has {plural(cases, 'case')}."
    yield ""
    columns = [
        "True rate",
        "Pass",
        "Fail",
        "Inconclusive",
        "Calls/case",
        "Suite green",
        "Suite calls",
        *(["Requests", "Cost"] if price else []),
    ]
    rows = [columns]
    for rate in rates:
        ending = forecast(rule, rate)
        rows.append(
            [
                f"{rate * 100:g}%",
                *(f"{ending.chances[outcome]:.2%}" for outcome in Outcome),
                f"{ending.mean_trials:.2f}",
                f"{min(1.0, ending.chances[Outcome.PASS]) ** cases:.2%}",
                f"{ending.mean_trials * cases:,.0f}",
                *(price.cells(ending.mean_trials * cases) if price else []),
            ]
        )
    yield from aligned(rows)
    yield ""
    yield "Exact, for independent calls. A call is one vote, run or sample; one vote can"
    yield "take several judge requests. The suite's figures put every case at that rate."
