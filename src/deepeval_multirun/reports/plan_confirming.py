"""Estimates what confirming can catch, and what a run will draw and cost, for `plan --baseline`.

Nothing is run. The figures come from the baseline's counts, and the prices from an earlier run.
A check is *reported* when confirming finds it broken.
"""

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
from deepeval_multirun.gate.index import ALPHA, BaselineCheck, BaselineIndex
from deepeval_multirun.gate.notes import MAX_UNWATCHED_SHOWN, listing_text, shallow_baseline_warning
from deepeval_multirun.reports.plan import Price, align_table
from deepeval_multirun.stats.confirming import MAX_OUTPUTS
from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.rules import Confirming, Early, Outcome
from deepeval_multirun.storage.entry import BaselineEntry

CaseChecks = Sequence[BaselineCheck]
"""The checks of one case."""
PassRates = Mapping[str, float]
"""The estimated pass rate of each entry of the baseline, by its key."""

# The drops to plan for: a column's title, and the share of good outputs after the drop.
_DROPS = {"To none": 0.0, "To a quarter": 0.25, "To a half": 0.5}
# The numbers of outputs a check with which to show what a deeper baseline would catch.
_DEEPER_BASELINES = (10, 20)
_VOTING_RULE = re.compile(r"([1-9]\d{0,2}) of ([1-9]\d{0,2})")


@dataclass(frozen=True)
class _JudgeNoise:
    """How often the judge errs. The defaults describe a judge that never does."""

    wrong_vote_rate: float = 0.0
    wrong_verdict_rate: float = 0.0
    voting_rule: Early | None = None

    @classmethod
    def estimate(cls, entries: Iterable[BaselineEntry]) -> _JudgeNoise:
        """Takes a vote to be wrong as often as an output's first vote differs from its verdict.

        If the entries were judged under several voting rules, the one that errs most is returned.
        """
        dissents_by_rule: defaultdict[Early, list[bool]] = defaultdict(list)
        for entry in entries:
            if rule := _voting_rule_of(entry):
                dissents_by_rule[rule] += [
                    output.first != output.passed for output in entry.outputs
                ]
        estimates = []
        for rule, dissents in dissents_by_rule.items():
            if dissents:
                wrong_vote_rate = fmean(dissents)
                # A bad output gets a wrong verdict when enough wrong votes pass it.
                wrong_verdict_rate = forecast(rule, wrong_vote_rate).chances[Outcome.PASS]
                estimates.append(cls(wrong_vote_rate, wrong_verdict_rate, rule))
        return max(estimates, key=lambda noise: noise.wrong_verdict_rate, default=cls())


def _voting_rule_of(entry: BaselineEntry) -> Early | None:
    """Parses an entry's rule, such as "3 of 5". Returns None for a rule of any other form."""
    match = _VOTING_RULE.fullmatch(entry.votes or "")
    if not match:
        return None
    needed, limit = sorted(map(int, match.groups()))
    return Early(limit=limit, needed=needed)


def confirming_lines(baseline: BaselineIndex, price: Price | None) -> Iterator[str]:
    """Yields the whole plan. `price` is that of one verdict, if an earlier run gives it."""
    checks = baseline.checks()
    noise = _JudgeNoise.estimate(baseline.entries.values())
    unwatched = sorted(check.entry.key for check in checks if not check.rule)
    watched = len(checks) - len(unwatched)
    deciding = sum(not entry.advisory for entry in baseline.entries.values())
    yield f"Confirming watches {watched:,} of {plural(deciding, 'check')}."
    yield from listing_text(
        "Not watched, for too few passing outputs", unwatched, MAX_UNWATCHED_SHOWN
    )
    # The bound does not hold for a baseline that is too shallow, so a warning takes its place.
    bound = f"An unchanged suite ends red at most {ALPHA:.0%} of the time."
    yield next(shallow_baseline_warning(checks), bound)
    yield ""
    if watched:
        yield from _detection_lines(baseline, noise, price)
        yield ""
    rates = _estimate_pass_rates([check.entry for check in checks])
    yield from _output_lines(baseline.cases(), rates)
    if price:
        yield from _cost_lines(checks, rates, noise, price)
    else:
        yield "For requests and dollars, add --results with a results file of this suite."
    yield ""
    yield "The 5% is a bound. The other figures are estimates, from the baseline's counts and"
    yield "from how often its votes split, and allow nothing for the cache."


def _detection_lines(
    baseline: BaselineIndex, noise: _JudgeNoise, price: Price | None
) -> Iterator[str]:
    """Yields a table of how often this baseline, and deeper ones, catch each size of drop."""
    depths = sorted({check.entry.n for check in baseline.checks()})
    depth_range = f"{depths[0]} to {depths[-1]}" if len(depths) > 1 else str(depths[0])
    deeper_depths = [depth for depth in _DEEPER_BASELINES if depth > depths[0]]

    header = ["Outputs a check", *_DROPS, "Outputs"]
    if price:
        header += ["Requests", "Cost"]
    rows = [
        header,
        [f"Now {depth_range}", *_chance_cells(baseline, noise), *_price_cells(baseline, price)],
    ]
    if any(entry.metric for entry in baseline.entries.values()):
        rows.append(["Now, screened", *_chance_cells(baseline, noise, screened=True)])
    for depth in deeper_depths:
        deeper = _deepen(baseline, depth)
        rows.append([str(depth), *_chance_cells(deeper, noise), *_price_cells(deeper, price)])

    yield "How often a run names a watched check whose pass rate has fallen, and what it"
    yield "takes to draw the baseline:"
    yield from align_table(rows)
    yield "The first output must fail, so the limits are 75% for a quarter and 50% for a half."
    if deeper_depths:
        depth = deeper_depths[0]
        yield "The deeper rows suppose that each check goes on passing as often as it has. Draw"
        yield f"one with --multirun-accept --multirun-samples={depth}, or at no cost with"
        yield f"save-baseline, from the results of {depth} runs that were not screened."


def _chance_cells(
    baseline: BaselineIndex, noise: _JudgeNoise, *, screened: bool = False
) -> list[str]:
    """Words, for each size of drop, the mean chance that a watched check is reported."""
    watched = []
    for check in baseline.checks():
        if check.rule:
            # A marked test or a rate has no votes of its own, to err or to be screened.
            watched.append((check.rule, noise if check.entry.metric else _JudgeNoise()))
    cells = []
    for good_share in _DROPS.values():
        chances = (_chance_reported(rule, own, good_share, screened) for rule, own in watched)
        cells.append(f"{fmean(chances):.0%}")
    return cells


@cache
def _chance_reported(
    rule: Confirming, noise: _JudgeNoise, good_share: float, screened: bool
) -> float:
    """Returns the chance of reporting a check if only `good_share` of its outputs are good."""
    wrong = noise.wrong_verdict_rate
    pass_rate = good_share * (1 - wrong) + (1 - good_share) * wrong
    chance = forecast(rule, pass_rate).chances[Outcome.FAIL]
    # Screening also misses the bad first outputs whose first vote is wrong.
    return chance * (1 - noise.wrong_vote_rate) if screened else chance


def _price_cells(baseline: BaselineIndex, price: Price | None) -> list[str]:
    """Words what it takes to draw the baseline: outputs and, with a price, requests and cost."""
    outputs = sum(max(check.entry.n for check in case) for case in baseline.cases())
    cells = [f"{outputs:,}"]
    if price:
        verdicts = sum(check.entry.n for check in baseline.checks())
        cells += price.requests_and_cost(verdicts)
    return cells


def _deepen(baseline: BaselineIndex, depth: int) -> BaselineIndex:
    """Returns the baseline with at least `depth` outputs a check, at the same share of passes."""
    entries = dict(baseline.entries)
    for key, entry in baseline.entries.items():
        if entry.confirmable and 0 < entry.n < depth:
            entries[key] = replace(entry, k=entry.k * depth // entry.n, n=depth)
    return BaselineIndex(entries)


def _output_lines(cases: Sequence[CaseChecks], rates: PassRates) -> Iterator[str]:
    """Says how many outputs and rounds a run takes when nothing has changed."""
    # A test that is run again draws an output for each of its cases, undecided or not. A case
    # with no known test is drawn alone.
    cases_by_test: defaultdict[Hashable, list[CaseChecks]] = defaultdict(list)
    for position, case in enumerate(cases):
        cases_by_test[_test_to_rerun(case[0].entry) or position].append(case)
    outputs = sum(
        len(together) * _expected_runs(_all_checks(together), rates)
        for together in cases_by_test.values()
    )
    per_case = outputs / len(cases)
    yield f"An unchanged run takes about {per_case:.2f} outputs a case, {outputs:,.0f} in all."

    in_new_processes = [case for case in cases if case[0].entry.drawn == "new processes"]
    if in_new_processes:
        rounds = _expected_runs(_all_checks(in_new_processes), rates)
        yield (
            f"It takes about {rounds:.1f} rounds, each a start of pytest. If outputs are made at "
            f"import or in a shared fixture, it takes up to {rounds * len(cases):,.0f} outputs."
        )


def _all_checks(cases: Iterable[CaseChecks]) -> list[BaselineCheck]:
    return [check for case in cases for check in case]


def _test_to_rerun(entry: BaselineEntry) -> str | None:
    """Returns the test that is run again to confirm this entry, if the baseline tells."""
    case_id = CaseId.parse(str(entry.id))
    if entry.drawn == "evaluate_app" or (case_id.question and not entry.drawn):
        return None
    return entry.judged_in


def _expected_runs(checks: Sequence[BaselineCheck], rates: PassRates) -> float:
    """Returns the mean number of runs to decide these checks: one, and more while any is open."""
    watched = [(check.rule, rates[check.entry.key]) for check in checks if check.rule]
    runs = 1.0
    for outputs in range(1, MAX_OUTPUTS):
        all_decided = prod(_chance_decided(rule, rate, outputs) for rule, rate in watched)
        runs += 1 - all_decided
    return runs


@cache
def _chance_decided(rule: Confirming, pass_rate: float, outputs: int) -> float:
    """Returns the chance that the rule has decided within so many outputs."""
    return sum(forecast(rule, pass_rate, horizon=outputs + 1).chances.values())


def _estimate_pass_rates(entries: Sequence[BaselineEntry]) -> PassRates:
    """Estimates each entry's true pass rate, a little nearer to one half than its count.

    For an entry that never failed, the whole suite tells more. Between them, such entries will fail
    about as often as the others failed just once (the Good-Turing estimate). In a steady suite that
    is far less often than the entry's own count suggests, and the higher pass rate is taken.
    """
    failed_once = sum(entry.k == entry.n - 1 for entry in entries)
    outputs_of_clean_entries = sum(entry.n for entry in entries if entry.k == entry.n)
    rates = {}
    for entry in entries:
        rate = (entry.k + 0.5) / (entry.n + 1)
        if entry.n and entry.k == entry.n:
            rate = max(rate, 1 - (failed_once + 0.5) / outputs_of_clean_entries)
        rates[entry.key] = rate
    return rates


def _cost_lines(
    checks: Sequence[BaselineCheck], rates: PassRates, noise: _JudgeNoise, price: Price
) -> Iterator[str]:
    """Says what an unchanged run costs, without screening and with it."""
    verdicts = sum(_expected_runs([check], rates) for check in checks)
    requests, cost = price.requests_and_cost(verdicts)
    yield f"That is {requests} judge requests, cost {cost}."
    if noise.voting_rule:
        verdicts = sum(_screened_cost_in_verdicts(check, rates, noise, price) for check in checks)
        requests, cost = price.requests_and_cost(verdicts)
        yield f"Screened, it is about {requests} requests, cost {cost}."


def _screened_cost_in_verdicts(
    check: BaselineCheck, rates: PassRates, noise: _JudgeNoise, price: Price
) -> float:
    """Returns what a screened run spends on a check, in units of one unscreened verdict."""
    outputs = _expected_runs([check], rates)
    if not (check.entry.metric and noise.voting_rule):
        return outputs
    votes = 1.0
    if check.rule:
        # A watched check takes more votes if its first one fails, and on each further output.
        pass_rate, wrong = rates[check.entry.key], noise.wrong_vote_rate
        votes_to_decide = forecast(noise.voting_rule, 1 - wrong).mean_trials
        first_vote_fails = pass_rate * wrong + (1 - pass_rate) * (1 - wrong)
        votes += (first_vote_fails + outputs - 1) * votes_to_decide
    return votes / price.votes
