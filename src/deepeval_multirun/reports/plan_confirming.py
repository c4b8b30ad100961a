"""What confirming against a baseline can catch, and what a run will draw and cost."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import prod
from statistics import fmean

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import plural
from deepeval_multirun.gate.index import ALPHA, BaselineIndex, Check
from deepeval_multirun.gate.notes import MOST_UNWATCHED_SHOWN, note
from deepeval_multirun.reports.plan import Price
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Early, Outcome
from deepeval_multirun.storage.entry import Entry

Case = Sequence[Check]


def confirming_lines(baseline: BaselineIndex, price: Price | None) -> Iterator[str]:
    cases = baseline.cases()
    checks = [check for case in cases for check in case]
    yield from _what_it_catches(checks, baseline.lines.values())
    yield from _what_it_draws(cases)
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


def _what_it_catches(checks: Sequence[Check], lines: Iterable[Entry]) -> Iterator[str]:
    streaks = [check.failures_needed for check in checks if check.failures_needed]
    unwatched = sorted(check.line.key for check in checks if not check.failures_needed)
    deciding = sum(not line.advisory for line in lines)
    yield f"Confirming watches {len(streaks):,} of {plural(deciding, 'check')}."
    if unwatched:
        yield from note("Not watched, for too few passing outputs", unwatched, MOST_UNWATCHED_SHOWN)
    yield f"An unchanged suite ends red at most {ALPHA:.0%} of the time."
    if streaks:
        wrong = _wrong_verdicts(check.line for check in checks)
        named = fmean((1 - wrong) ** needed for needed in streaks)
        span = " to ".join(map(str, sorted({min(streaks), max(streaks)})))
        yield (
            f"A watched check that breaks is named about {named:.0%} of the time, after {span} "
            "failures in a row."
        )
        hit = max(1, round(len(checks) / 10))
        caught = 1 - (1 - named * len(streaks) / len(checks)) ** hit
        yield f"A break in {plural(hit, 'check')} picked at random shows in {caught:.0%} of runs."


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
            f"import or in a shared fixture, it takes up to {rounds * len(cases):,.0f} outputs."
        )


def _test_of(line: Entry) -> str | None:
    """The test that is run again for this line, where the baseline tells."""
    id = CaseId.parse(str(line.id))
    if line.drawn == "evaluate_app" or (id.question and not line.drawn):
        return None
    return line.judged_in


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
    """How often the judge would pass a bad output, if it errs as often as a first vote dissents."""
    dissents: defaultdict[Early, list[bool]] = defaultdict(list)
    for line in lines:
        if counts := re.fullmatch(r"([1-9]\d{0,2}) of ([1-9]\d{0,2})", line.votes or ""):
            needed, limit = sorted(map(int, counts.groups()))
            rule = Early(limit=limit, needed=needed)
            dissents[rule] += [output.first != output.passed for output in line.outputs]
    wrong = (
        forecast(rule, fmean(each)).chances[Outcome.PASS] for rule, each in dissents.items() if each
    )
    return max(wrong, default=0.0)
