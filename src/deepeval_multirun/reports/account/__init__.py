"""The one account of a run, for an engineer whose CI has just gone red.

The terminal, the Markdown and the page all give it, in this order:

1. `headline`: red or green, and why.
2. `problems`: each thing that made it red, once, with what to do.
3. `asides`: what did not make it red, briefly.
4. The cost.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from deepeval_multirun.core.text import plural
from deepeval_multirun.gate.notes import Note
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account.asides import Listing, listings, notes, tips
from deepeval_multirun.reports.account.problems import Problems, problems_of
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary


@dataclass(frozen=True)
class Account:
    headline: str
    problems: Sequence[Problems]
    listings: Sequence[Listing]
    notes: Sequence[Note]
    tips: Sequence[str]
    """Advice on the settings, which would be the same in every run."""
    cost: str | None

    @property
    def is_red(self) -> bool:
        return bool(self.problems)

    @classmethod
    def of(cls, summary: Summary) -> Account:
        problems = problems_of(summary)
        return cls(
            headline=_headline(summary, problems),
            problems=problems,
            listings=listings(summary),
            notes=notes(summary),
            tips=tips(summary),
            cost=_cost(summary),
        )


def _headline(summary: Summary, problems: Sequence[Problems]) -> str:
    """Each case is counted once, under the word that the lists and the page give it."""
    others = Counter(summary.status(case) for case in summary.cases if not summary.is_red(case))
    passed_first = sorted(others, key=lambda status: status is not Status.PASSED)
    counted = ", ".join(f"{others[each]:,} {each.value.lower()}" for each in passed_first)
    if problems:
        causes = ", ".join(dict.fromkeys(each.in_headline for each in problems))
        return f"RED: {causes}." + (f" Also {counted}." if counted else "")
    if not counted:
        return "GREEN, but no case was judged."
    if not summary.comparison or Status.BROKEN in others:
        return f"GREEN: {counted}."
    if not summary.comparison.compared:
        return f"GREEN: {counted}, but nothing was compared with the baseline."
    if summary.comparison.unjudged:
        return f"GREEN: {counted}. No regression among those with a verdict."
    return f"GREEN: {counted}. No regression against the baseline."


def _cost(summary: Summary) -> str | None:
    if not (summary.totals["total_requests"] or summary.totals["total_cached"]):
        return None
    votes = [s for record in summary.records for out in record.voted_outputs for s in out.series]
    said = [phrases.spending(summary.totals)]
    if judges := [each.n for each in votes if phrases.by_cascade(each) and not each.screened]:
        said.append(
            f"one judge decided {judges.count(1):,} of the cascade's {len(judges):,} verdicts"
        )
    if screened := sum(each.decided_at_first_sight and each.k for each in votes):
        said.append(f"screening passed {plural(screened, 'check')} on a single vote")
    return f"Spent: {'; '.join(said)}."
