"""What a stopping rule will cost and decide, before anything is spent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from deepeval_multirun.core.text import dollars, plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate.confirm import ALPHA, Partners, Watch, passes
from deepeval_multirun.records import Record, known_total
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Early, Outcome, Rule


@dataclass(frozen=True)
class Price:
    """Of one call on all of a case's metrics, as it was in a run, with no cache."""

    requests: float
    dollars: float | None
    cases: int

    @classmethod
    def of(cls, records: Sequence[Record], call: Literal["vote", "output", "sample"]) -> Price:
        paid = (
            [r for r in records if r.kind == "rate"]
            if call == "sample"
            else [output for record in records for output in record.voted_outputs]
        )
        if not (paid := [each for each in paid if each.requests or each.cached]):
            raise ConfigError(f"The results hold no {call} for which a judge was asked.")
        calls = [
            [(s, 1 if call == "output" else len(s.trials)) for s in r.series if s.trials]
            for r in paid
        ]
        requests = fmean(sum((s.requests + s.cached) / n for s, n in each) for each in calls)
        cost = fmean(
            sum((known_total([s.cost, s.saved]) or 0) / n for s, n in each) for each in calls
        )
        return cls(requests, cost or None, sum(not record.run for record in records))

    def cells(self, calls: float) -> list[str]:
        return [f"{calls * self.requests:,.0f}", dollars(self.dollars and calls * self.dollars)]


def confirming_lines(watch: Watch, price: Price | None) -> Iterator[str]:
    cases = list(watch.cases.values())
    blind = sorted(id for id, case in watch.cases.items() if not watch.watches(case))
    streaks = [needed for case in cases if (needed := watch.needed(case, case))]
    outputs, wrong = sum(_outputs(watch, case) for case in cases), _wrong_verdicts(cases)
    yield f"Confirming watches {len(cases) - len(blind):,} of {plural(watch.size, 'case')}."
    if blind:
        yield f"Not watched, for too few passing outputs: {some_of(blind)}."
    yield f"An unchanged suite ends red at most {ALPHA:.0%} of the time."
    if streaks:
        named = fmean((1 - wrong) ** needed for needed in streaks)
        span = " to ".join(map(str, sorted({min(streaks), max(streaks)})))
        yield (
            f"A watched case that breaks is named about {named:.0%} of the time, after {span} "
            "failures in a row."
        )
        hit = max(1, round(len(cases) / 10))
        caught = 1 - (1 - named * len(streaks) / len(cases)) ** hit
        yield f"A break in {plural(hit, 'case')}, watched or not, shows in {caught:.0%} of runs."
    each = outputs / len(cases)
    yield f"An unchanged run takes about {each:.2f} outputs a case, {outputs:,.0f} in all."
    if price:
        saving = sum(next(iter(case.values())).n for case in cases)
        yield "That is {} judge requests, cost {}.".format(*price.cells(outputs))
        yield "Saving the baseline again is {} requests, cost {}.".format(*price.cells(saving))
    else:
        yield "For requests and dollars, add --results with a results file of this suite."
    yield ""
    yield "The 5% is a bound. The other figures are estimates, from the baseline's counts and"
    yield "from how often its votes split, and allow nothing for the cache."


def _outputs(watch: Watch, case: Partners) -> float:
    """At a rate a little nearer to the middle than its count, since five of five is not always."""
    count, needed = passes(case), watch.needed(case, case) or 1
    return forecast(Early(limit=needed, needed=1), (count.k + 0.5) / (count.n + 1)).mean_trials


def _wrong_verdicts(cases: Sequence[Partners]) -> float:
    """How often the judge would pass a bad output, if it errs as often as it dissents."""
    votes = [o.votes for case in cases for entry in case.values() for o in entry.outputs if o.n]
    if not votes:
        return 0.0
    dissent = sum(min(v.k, v.n - v.k) for v in votes) / sum(v.n for v in votes)
    size = min(each.n for each in votes)
    return forecast(Early(limit=size, needed=size // 2 + 1), dissent).chances[Outcome.PASS]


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
    widths = [max(len(column), 8) for column in columns]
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
    yield from (" ".join(map(str.rjust, row, widths)) for row in rows)
    yield ""
    yield "Exact, for independent calls. A call is one vote, run or sample; one vote can"
    yield "take several judge requests. The suite's figures put every case at that rate."
