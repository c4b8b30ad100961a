"""What confirming against a baseline can catch, and what a run will draw and cost."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from statistics import fmean

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import plural
from deepeval_multirun.gate.index import ALPHA, BaselineIndex, Check
from deepeval_multirun.gate.notes import MOST_UNWATCHED_SHOWN, note, on_shallow_lines
from deepeval_multirun.reports.plan import Price, aligned
from deepeval_multirun.stats.confirming import MOST_OUTPUTS
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Confirming, Early, Outcome
from deepeval_multirun.storage.entry import Entry

Case = Sequence[Check]
Rates = Mapping[str, float]
"""The likely pass rate of each line, by its key."""

_FALLS = {"To none": 0.0, "To a quarter": 0.25, "To a half": 0.5}
_DEEPER = (10, 20)
_METHOD = (
    "The 5% is a bound. The other figures are estimates, from the baseline's counts and",
    "from how often its votes split, and allow nothing for the cache.",
)


@dataclass(frozen=True)
class _Judge:
    """How often the judge errs, if it errs as often as a first vote dissents from its verdict."""

    wrong_vote: float = 0.0
    wrong_verdict: float = 0.0
    voting: Early | None = None

    @classmethod
    def of(cls, lines: Iterable[Entry]) -> _Judge:
        """The judging of these lines, by the voting rule that errs most."""
        dissents: defaultdict[Early, list[bool]] = defaultdict(list)
        for line in lines:
            if counts := re.fullmatch(r"([1-9]\d{0,2}) of ([1-9]\d{0,2})", line.votes or ""):
                needed, limit = sorted(map(int, counts.groups()))
                rule = Early(limit=limit, needed=needed)
                dissents[rule] += [output.first != output.passed for output in line.outputs]
        judges = [
            cls(fmean(each), forecast(rule, fmean(each)).chances[Outcome.PASS], rule)
            for rule, each in dissents.items()
            if each
        ]
        return max(judges, key=lambda judge: judge.wrong_verdict, default=cls())


@cache
def _named(judge: _Judge, rule: Confirming, good_outputs: float, screened: bool) -> float:
    """The chance that a check is named once only this share of its outputs is good."""
    wrong = judge.wrong_verdict
    rate = good_outputs * (1 - wrong) + (1 - good_outputs) * wrong
    named = forecast(rule, rate).chances[Outcome.FAIL]
    # Screening also misses the bad first outputs whose first vote is wrong.
    return named * (1 - judge.wrong_vote) if screened else named


def confirming_lines(baseline: BaselineIndex, price: Price | None) -> Iterator[str]:
    checks, judge = baseline.checks(), _Judge.of(baseline.lines.values())
    unwatched = sorted(check.line.key for check in checks if not check.rule)
    deciding = sum(not line.advisory for line in baseline.lines.values())
    yield f"Confirming watches {len(checks) - len(unwatched):,} of {plural(deciding, 'check')}."
    yield from note("Not watched, for too few passing outputs", unwatched, MOST_UNWATCHED_SHOWN)
    bound = f"An unchanged suite ends red at most {ALPHA:.0%} of the time."
    yield next(on_shallow_lines(checks), bound)
    yield ""
    if len(unwatched) < len(checks):
        yield from _what_it_can_see(baseline, judge, price)
        yield ""
    rates = _pass_rates([check.line for check in checks])
    yield from _what_it_draws(baseline.cases(), rates)
    if price:
        verdicts = sum(_mean_runs([check], rates) for check in checks)
        yield "That is {} judge requests, cost {}.".format(*price.cells(verdicts))
        if judge.voting:
            screened = sum(_screened_verdicts(check, rates, judge, price) for check in checks)
            yield "Screened, it is about {} requests, cost {}.".format(*price.cells(screened))
    else:
        yield "For requests and dollars, add --results with a results file of this suite."
    yield ""
    yield from _METHOD


def _what_it_can_see(baseline: BaselineIndex, judge: _Judge, price: Price | None) -> Iterator[str]:
    """A table of this baseline and of deeper ones: the falls that each names, and its price."""

    def chances(index: BaselineIndex, screened: bool = False) -> list[str]:
        # A marked test has no votes of its own, to err or to be screened.
        watched = [(judge if c.line.metric else _Judge(), c.rule) for c in index.checks() if c.rule]
        return [
            f"{fmean(_named(*each, fall, screened) for each in watched):.0%}"
            for fall in _FALLS.values()
        ]

    def to_draw(index: BaselineIndex) -> list[str]:
        outputs = sum(max(check.line.n for check in case) for case in index.cases())
        verdicts = sum(check.line.n for check in index.checks())
        return [f"{outputs:,}", *(price.cells(verdicts) if price else [])]

    depths = sorted({check.line.n for check in baseline.checks()})
    rows = [
        ["Outputs a check", *_FALLS, "Outputs", *(["Requests", "Cost"] if price else [])],
        [f"Now {_span(depths)}", *chances(baseline), *to_draw(baseline)],
    ]
    if any(line.metric for line in baseline.lines.values()):
        rows.append(["Now, screened", *chances(baseline, screened=True)])
    deeper = [depth for depth in _DEEPER if depth > depths[0]]
    for depth in deeper:
        index = _deepened(baseline, depth)
        rows.append([str(depth), *chances(index), *to_draw(index)])
    yield "How often a run names a watched check whose pass rate has fallen, and what it"
    yield "takes to draw the baseline:"
    yield from aligned(rows)
    yield "The first output must fail, so the limits are 75% for a quarter and 50% for a half."
    if deeper:
        yield "The deeper rows suppose that each check goes on passing as often as it has. Draw"
        yield f"one with --multirun-accept --multirun-samples={deeper[0]}, or at no cost with"
        yield f"save-baseline, from the results of {deeper[0]} runs that were not screened."


def _span(numbers: Sequence[int]) -> str:
    return f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else str(numbers[0])


def _deepened(baseline: BaselineIndex, depth: int) -> BaselineIndex:
    """The baseline with at least `depth` outputs of each check, at the same share of passes."""

    def deepened(line: Entry) -> Entry:
        if not line.confirmable or not 0 < line.n < depth:
            return line
        return replace(line, k=line.k * depth // line.n, n=depth)

    return BaselineIndex({key: deepened(line) for key, line in baseline.lines.items()})


def _what_it_draws(cases: Sequence[Case], rates: Rates) -> Iterator[str]:
    """A test that is run again draws an output for each of its cases, undecided or not."""
    by_test: defaultdict[Hashable, list[Case]] = defaultdict(list)
    for number, case in enumerate(cases):
        by_test[_test_of(case[0].line) or number].append(case)
    outputs = sum(
        len(of_test) * _mean_runs([check for case in of_test for check in case], rates)
        for of_test in by_test.values()
    )
    each = outputs / len(cases)
    yield f"An unchanged run takes about {each:.2f} outputs a case, {outputs:,.0f} in all."
    in_new_processes = [case for case in cases if case[0].line.drawn == "new processes"]
    if in_new_processes:
        rounds = _mean_runs([check for case in in_new_processes for check in case], rates)
        yield (
            f"It takes about {rounds:.1f} rounds, each a start of pytest. If outputs are made at "
            f"import or in a shared fixture, it takes up to {rounds * len(cases):,.0f} outputs."
        )


def _test_of(line: Entry) -> str | None:
    """The test that is run again for this line, where the baseline tells."""
    id = CaseId.parse(str(line.id))
    if line.drawn == "evaluate_app" or (id.question and not line.drawn):
        return None
    return line.judged_in


def _mean_runs(checks: Sequence[Check], rates: Rates) -> float:
    """How many runs it takes to decide all these checks: one, and another while any is open."""
    watched = [(check.rule, rates[check.line.key]) for check in checks if check.rule]
    runs = 1.0
    for outputs in range(1, MOST_OUTPUTS):
        runs += 1 - prod(_chance_to_be_decided(rule, rate, outputs) for rule, rate in watched)
    return runs


@cache
def _chance_to_be_decided(rule: Confirming, rate: float, outputs: int) -> float:
    return sum(forecast(rule, rate, horizon=outputs + 1).chances.values())


def _pass_rates(lines: Sequence[Entry]) -> Rates:
    """Each line's likely pass rate, which is a little nearer to one half than its count.

    The lines that never failed will fail, between them, about as often as others failed just once.
    That is Good and Turing's estimate, and in a steady suite it is far the lower of the two.
    """
    failed_once = sum(line.k == line.n - 1 for line in lines)
    clean_outputs = sum(line.n for line in lines if line.k == line.n)

    def pass_rate(line: Entry) -> float:
        by_itself = (line.k + 0.5) / (line.n + 1)
        if not 0 < line.k == line.n:
            return by_itself
        return max(by_itself, 1 - (failed_once + 0.5) / clean_outputs)

    return {line.key: pass_rate(line) for line in lines}


def _screened_verdicts(check: Check, rates: Rates, judge: _Judge, price: Price) -> float:
    """What a screened run spends on a check, counted in verdicts that are not screened."""
    outputs = _mean_runs([check], rates)
    if not (check.line.metric and judge.voting):
        return outputs
    votes, rate, wrong = 1.0, rates[check.line.key], judge.wrong_vote
    if check.rule:
        to_settle = forecast(judge.voting, 1 - wrong).mean_trials
        first_vote_fails = rate * wrong + (1 - rate) * (1 - wrong)
        votes += (first_vote_fails + outputs - 1) * to_settle
    return votes / price.votes
