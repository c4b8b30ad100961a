"""What confirming against a baseline can catch, and what a run will draw and cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import prod
from statistics import fmean

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.gate.index import ALPHA, BaselineIndex, Check
from deepeval_multirun.reports.plan import Price
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Early, Outcome
from deepeval_multirun.storage.baseline import Entry

Case = Sequence[Check]


def confirming_lines(baseline: BaselineIndex, price: Price | None) -> Iterator[str]:
    cases = baseline.cases()
    yield from _what_it_catches(cases, baseline.case_count)
    yield from _what_it_draws(cases)
    checks = [check for case in cases for check in case]
    if price:
        verdicts = sum(_mean_runs([check]) for check in checks)
        saving = sum(check.line.n for check in checks)
        yield "That is {} judge requests, cost {}.".format(*price.cells(verdicts))
        yield "Saving the baseline again is {} requests, cost {}.".format(*price.cells(saving))
    else:
        yield "For requests and dollars, add --results with a results file of this suite."
    yield ""
    yield "The 5% is a bound. The other figures are estimates, from the baseline's counts and"
    yield "from how often its votes split, and allow nothing for the cache."


def _what_it_catches(cases: Sequence[Case], case_count: int) -> Iterator[str]:
    streaks, unwatched = [], []
    for case in cases:
        if needed := [check.failures_needed for check in case if check.failures_needed]:
            streaks.append(min(needed))
        else:
            unwatched.append(str(case[0].line.id))
    yield f"Confirming watches {len(streaks):,} of {plural(case_count, 'case')}."
    if unwatched:
        yield f"Not watched, for too few passing outputs: {some_of(sorted(unwatched))}."
    yield f"An unchanged suite ends red at most {ALPHA:.0%} of the time."
    if streaks:
        wrong = _wrong_verdicts(check.line for case in cases for check in case)
        named = fmean((1 - wrong) ** needed for needed in streaks)
        span = " to ".join(map(str, sorted({min(streaks), max(streaks)})))
        yield (
            f"A watched case that breaks is named about {named:.0%} of the time, after {span} "
            "failures in a row."
        )
        hit = max(1, round(len(cases) / 10))
        caught = 1 - (1 - named * len(streaks) / len(cases)) ** hit
        yield f"A break in {plural(hit, 'case')}, watched or not, shows in {caught:.0%} of runs."


def _what_it_draws(cases: Sequence[Case]) -> Iterator[str]:
    """A test that is run again draws an output for each of its cases, undecided or not."""
    by_test: defaultdict[Hashable, list[Case]] = defaultdict(list)
    for number, case in enumerate(cases):
        by_test[_test_of(case[0].line) or number].append(case)
    outputs = sum(
        len(of_test) * _mean_runs([check for case in of_test for check in case])
        for of_test in by_test.values()
    )
    each = outputs / len(cases)
    yield f"An unchanged run takes about {each:.2f} outputs a case, {outputs:,.0f} in all."
    in_new_processes = [case for case in cases if case[0].line.drawn == "new processes"]
    if in_new_processes:
        rounds = _mean_runs([check for case in in_new_processes for check in case])
        yield (
            f"It takes about {rounds:.1f} rounds, each a start of pytest. If outputs are made at "
            f"import or in a wide fixture, that is up to {rounds * len(cases):,.0f} of them."
        )


def _test_of(line: Entry) -> str | None:
    """The test that is run again for this line, where the baseline tells."""
    id = CaseId.parse(str(line.id))
    if line.drawn == "evaluate_app" or (id.question and not line.drawn):
        return None
    return line.test if line.named else id.base


def _mean_runs(checks: Sequence[Check]) -> float:
    """How many runs it takes to decide all these checks: one, and another while any is failing."""
    watched = [(_failure_rate(c.line), c.failures_needed) for c in checks if c.failures_needed]
    runs = 1.0
    for failures in range(1, max((needed for _, needed in watched), default=0)):
        all_decided = prod(1 - rate**failures for rate, needed in watched if failures < needed)
        runs += 1 - all_decided
    return runs


def _failure_rate(line: Entry) -> float:
    """A little nearer to one half than the line's count, since five of five is not always."""
    return 1 - (line.k + 0.5) / (line.n + 1)


def _wrong_verdicts(lines: Iterable[Entry]) -> float:
    """How often the judge would pass a bad output, if it errs as often as it dissents."""
    votes = [(each.k or 0, each.n) for line in lines for each in line.outputs if each.n]
    if not votes:
        return 0.0
    dissent = sum(min(k, n - k) for k, n in votes) / sum(n for _, n in votes)
    size = min(n for _, n in votes)
    return forecast(Early(limit=size, needed=size // 2 + 1), dissent).chances[Outcome.PASS]
