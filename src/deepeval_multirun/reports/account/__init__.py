"""Words the account of a run, for an engineer whose CI has just gone red.

An account is the story of a run, and has nothing to do with billing. `Account` puts the facts of a
`Summary` into sentences, once. The terminal, the Markdown and the page only lay those out, in this
order:

| Part of `Account` | Says | Worded in |
|---|---|---|
| `headline` | red or green, and why | this module |
| `problem_groups` | each thing that made the run red, and what to do | `problems` |
| | for a red case: its counts, its input, an output and a reason | `evidence` |
| `listings`, `notes`, `tips` | what did not make the run red, briefly | `asides` |
| `cost` | what the run spent | this module |

A new note, listing or piece of evidence needs no change to those three forms. A new attribute of
`Account` must be shown by each of them; `reports/__init__.py` lists the places.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from deepeval_multirun.core.text import plural
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account.asides import find_listings, find_notes, find_tips
from deepeval_multirun.reports.account.problems import ProblemGroup, find_problem_groups
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary


class Account:
    """The one description of a run. Its texts are not escaped; each form does that its own way."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self.problem_groups = find_problem_groups(summary)
        self.headline = _headline(summary, self.problem_groups)
        self.listings = find_listings(summary)
        self.notes = find_notes(summary)
        self.cost = _cost(summary)

    @property
    def is_red(self) -> bool:
        return bool(self.problem_groups)

    @cached_property
    def tips(self) -> list[str]:
        """Advice on the settings. It is computed on first use, as it reads every vote."""
        return find_tips(self._summary)

    @property
    def shows_tips_by_default(self) -> bool:
        """Whether the terminal and the Markdown include the tips and the table of a panel.

        Those are the same in every run, so they would be noise in CI and beside a failure.
        """
        return not (self._summary.has_baseline or self.is_red)


def _headline(summary: Summary, problem_groups: Sequence[ProblemGroup]) -> str:
    """Returns the first line, as in "RED: 1 broken. Also 9 passed, 1 flaky."

    Each case is counted once, under the status that the listings and the page give it.
    """
    not_red = Counter(summary.status(case) for case in summary.cases if not summary.is_red(case))
    passed_first = sorted(not_red, key=lambda status: status is not Status.PASSED)
    counts = ", ".join(f"{not_red[status]:,} {status.value.lower()}" for status in passed_first)
    if problem_groups:
        causes = ", ".join(dict.fromkeys(group.headline_phrase for group in problem_groups))
        return f"RED: {causes}. Also {counts}." if counts else f"RED: {causes}."
    if not counts:
        return "GREEN, but no case was judged."
    # "No regression" would contradict a broken case that was excused.
    if not summary.was_compared or Status.BROKEN in not_red:
        return f"GREEN: {counts}."
    if not summary.comparison.compared:
        return f"GREEN: {counts}, but nothing was compared with the baseline."
    if summary.comparison.unjudged:
        return f"GREEN: {counts}. No regression among those with a verdict."
    return f"GREEN: {counts}. No regression against the baseline."


def _cost(summary: Summary) -> str | None:
    """Says what the run spent, and what saved it votes. Returns None if no judge was asked."""
    if not (summary.totals["total_requests"] or summary.totals["total_cached"]):
        return None
    clauses = [phrases.spending(summary.totals)]
    voted = [
        series
        for record in summary.records
        for output in record.voted_outputs
        for series in output.series
    ]
    cascades = [
        series for series in voted if phrases.is_decided_by_cascade(series) and not series.screened
    ]
    if cascades:
        by_one_judge = sum(series.n == 1 for series in cascades)
        clauses.append(
            f"one judge decided {by_one_judge:,} of the cascade's {len(cascades):,} verdicts"
        )
    screened_passes = sum(series.k for series in voted if series.decided_by_screening)
    if screened_passes:
        clauses.append(f"screening passed {plural(screened_passes, 'check')} on a single vote")
    return f"Spent: {'; '.join(clauses)}."
