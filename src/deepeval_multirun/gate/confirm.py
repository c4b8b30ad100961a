"""Confirming a failure: where a case stands, given the baseline and the outputs taken so far.

A standing rests on that case and the baseline alone, so it is the same in any worker or shard.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.analysis.pairing import pair
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import plural
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.gate.trials import Regression
from deepeval_multirun.records import Record, Series, Standing, Trial
from deepeval_multirun.stats import streaks
from deepeval_multirun.stats.regression import Change, Count, fisher_pvalue
from deepeval_multirun.stats.rules import Early, Outcome
from deepeval_multirun.storage.baseline import Entry, Output

ALPHA = 0.05
# Its parts: a case's outputs, its votes on an unchanged output, and the same two for the suite.
FOR_STREAKS, FOR_VOTES, FOR_ALL_OUTPUTS, FOR_ALL_VOTES = 0.02, 0.015, 0.01, 0.005
MOST_NAMED = 10

Partners = Mapping[str, Entry]
"""A case's entries in the baseline, by the names that its deciding metrics have in this run."""

_ALIKE = (
    " They were all the same, so this may be one verdict of the judge's. If the output is made "
    "outside the test, as at import, it was also sampled only once."
)


@dataclass(frozen=True)
class Finding:
    standing: Standing | None = None
    why: str | None = None
    open: bool = False
    """Another output could settle it. Left so, it is a failure that was not confirmed."""
    regressions: Sequence[Regression] = ()

    def given_to(self, record: Record) -> Record:
        if record.outcome and (self.standing or self.why) and self.standing != "NEW":
            passed = self.standing in ("PASSED", "FLAKY")
            record = replace(record, outcome=Outcome.PASS if passed else Outcome.FAIL)
        return replace(record, standing=self.standing, why=self.why)


class Watch:
    """A baseline, as confirming reads it."""

    def __init__(self, baseline: Mapping[str, Entry]) -> None:
        self.cases: dict[str, dict[str, Entry]] = {}
        """Those that have several outputs, by id."""
        self._by_clue: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for key, entry in baseline.items():
            if entry.id and not entry.advisory:
                for clue in (entry.id, (entry.case, entry.variant), CaseId.parse(entry.id).in_file):
                    self._by_clue[clue].append(entry)
                if entry.confirmable:
                    self.cases.setdefault(entry.id, {})[key] = entry
        self.size = len({entry.id or key for key, entry in baseline.items()})
        self._doubtful = {
            id
            for id, case in self.cases.items()
            if any(streaks.is_split(passes(view)) for view in _views(case))
        }
        self._wavering = {
            id
            for id, case in self.cases.items()
            if any(streaks.is_divided(o.votes) for e in case.values() for o in e.outputs[:1])
        }

    def partners(
        self,
        record: Record,
        exists: Callable[[str], bool] = lambda _: False,
        numbered: bool = False,
    ) -> Partners:
        """With its input and context as they were.

        A test that still `exists` keeps its own, unless its parameters are `numbered` by place.
        """
        id = CaseId.parse(record.id)
        # A marked test may have failed before it judged anything.
        variant = record.variant or ("" if record.kind == "votes" else None)

        def fits(old: Entry) -> bool:
            asked = ((old.case, record.case), (old.variant, variant))
            was = CaseId.parse(str(old.id))
            in_place = was.place == id.place and (numbered or was.base == id.base)
            ours = in_place or not exists(str(old.id))
            return ours and all(None in both or both[0] == both[1] for both in asked)

        def found(*clues: Hashable) -> list[Entry]:
            entries = (e for clue in clues if clue for e in self._by_clue.get(clue, ()))
            return list(filter(fits, {entry.key: entry for entry in entries}.values()))

        asked = [(record.case, record.variant), (record.case, None)] if record.case else []
        old, deciding = found(record.id) or found(*asked, id.in_file), _deciding(record)
        paired = pair(old, [Entry.of(record, series) for series in deciding])
        return {deciding[new].name: old[was] for new, was in paired.items()}

    def needed(self, view: Partners, case: Partners) -> int | None:
        """The failures in a row that rule out chance, for some of a case's metrics."""
        share = self._share(FOR_STREAKS, self._doubtful, case) / len(_views(case))
        return streaks.failures_needed(passes(view, strictly=True), share)

    def watches(self, case: Partners) -> bool:
        return confirmable(case) and any(self.needed(view, case) for view in _views(case))

    def stand(self, case: Partners, outputs: Sequence[Record]) -> Finding:
        """Of a case with these partners in the baseline, on its outputs so far."""
        if case and not confirmable(case):
            return Finding()
        if not all(o.outcome and all(s.outcome for s in _deciding(o)) for o in outputs):
            return Finding(why="Not confirmed, as an output has no verdict." if case else None)
        first = outputs[0]
        if not case or any(series.name not in case for series in _failed(first)):
            return Finding("NEW")
        if not _failed(first):
            return Finding("PASSED")
        # An output has one verdict for both runs. Only then is each repeat of it a fair trial.
        failures = [
            {s.name for s in _failed(output) if s.name in case and not _was_good(case, output, s)}
            for output in outputs
        ]
        wavered = [
            self._on_votes(case, first, s) for s in _failed(first) if _was_good(case, first, s)
        ]
        streaked = [
            self._on_streak(view, case, outputs, failures)
            for view in _views(case)
            if failures[0] & view.keys()
        ]
        gravest = min(wavered + streaked, key=_gravity)
        if gravest.standing == "KNOWN" and not all(failures):  # Only some of its metrics are.
            return next((each for each in streaked if each.standing == "FLAKY"), gravest)
        return gravest

    def _on_streak(
        self, view: Partners, case: Partners, outputs: Sequence[Record], failures: list[set[str]]
    ) -> Finding:
        before = passes(view, strictly=True)
        which = f"{next(iter(view))}: " if len(view) < len(case) else ""
        after = f"after passing {before.k} of {before.n} in the baseline."
        if not streaks.is_reliable(before):
            return Finding("KNOWN", f"{which}Passed only {before.k} of {before.n} in the baseline.")
        labelled = (view[s.name] for s in _failed(outputs[0]) if s.settled and s.name in view)
        if any(verdicts_of(old).get(outputs[0].fingerprint or "") for old in labelled):
            return Finding(why=f"{which}A person's label fails this output, which had passed.")
        if not (needed := self.needed(view, case)):
            return Finding(why=f"{which}Not confirmed: the baseline has too few outputs of it.")
        tally = Tally(Early(limit=needed, needed=1))
        for failed in failures:
            if not tally.outcome:
                tally.add([Trial(passed=not failed & view.keys())])
        taken = len(tally.trials)
        if tally.outcome is Outcome.PASS:
            return Finding("FLAKY", f"{which}Failed, then passed on output {taken}, {after}")
        streak = f"{which}Failed on {plural(taken, 'output')} in a row, {after}"
        if not tally.outcome:
            return Finding(why=f"{streak} It takes {needed} to rule out chance.", open=True)
        alike = outputs[0].fingerprint and len({each.fingerprint for each in outputs}) == 1
        names = set.union(*failures) & view.keys()
        pvalue, case_id = float(streaks.streak_pvalue(before, taken)), _case_id(outputs[0])
        keys = (f"{case_id}::{name}" if name else case_id for name in sorted(names))
        named = [Regression(key, pvalue, before, Count(0, taken), "outputs") for key in keys]
        return Finding("BROKEN", streak + (_ALIKE if alike else ""), regressions=named)

    def _on_votes(self, case: Partners, output: Record, votes: Series) -> Finding:
        earlier = [o for o in case[votes.name].outputs if o.fingerprint == output.fingerprint]
        before, after = earlier[0].votes, Output.of("", votes).votes
        why = (
            "This output passed in the baseline, so only the judge can have changed: "
            f"{votes.label} had {before.k} of {plural(before.n, 'vote')}, and has {after.k} of "
            f"{after.n}."
        )
        share = self._share(FOR_VOTES, self._wavering, case) / len(case)
        if not all(each.passed for each in earlier) or streaks.drop_risk(before, after) > share:
            return Finding("FLAKY", why)
        key, pvalue = f"{_case_id(output)}::{votes.name}", fisher_pvalue(Change(before, after))
        return Finding("BROKEN", why, regressions=[Regression(key, pvalue, before, after, "votes")])

    def _share(self, alpha: float, in_doubt: set[str], case: Partners) -> float:
        others = len(in_doubt) - (next(iter(case.values())).id in in_doubt)
        return alpha * len(self.cases) / self.size / (1 + others)


def confirmable(case: Partners) -> bool:
    return bool(case) and all(entry.confirmable for entry in case.values())


def passes(view: Partners, *, strictly: bool = False) -> Count:
    """The baseline's outputs that passed all these metrics, each by its first verdict.

    Or, `strictly`, by that and by its own, where a repeated output was judged again.
    """
    first, *_ = entries = list(view.values())
    if not first.outputs:  # A marked test, whose runs are all judged afresh.
        return Count(first.k, first.n)
    verdicts = [verdicts_of(entry) for entry in entries]
    seen = [o.fingerprint for o in first.outputs if all(o.fingerprint in v for v in verdicts)]
    k = sum(all(each[output] for each in verdicts) for output in seen)
    return Count(min(k, *(entry.k for entry in entries)) if strictly else k, len(seen))


def verdicts_of(entry: Entry) -> dict[str, bool]:
    return {each.fingerprint: each.passed for each in reversed(entry.outputs)}


def outputs_of(record: Record) -> Sequence[Record]:
    """Of a case that has been confirmed. A marked test's are its runs."""
    if record.kind == "votes":
        return record.voted_outputs
    outcomes = (Outcome.PASS if run.passed else Outcome.FAIL for run in record.series[0].trials)
    runs = (Series(outcome=each, k=int(each is Outcome.PASS), n=1) for each in outcomes)
    return [replace(record, outcome=run.outcome, series=(run,)) for run in runs]


def _views(case: Partners) -> list[Partners]:
    """All its metrics together; and each alone, so that one which always fails hides no other."""
    return [case, *({name: entry} for name, entry in case.items() if len(case) > 1)]


def _gravity(finding: Finding) -> tuple[int, int]:
    """One metric's own streak is the more exact account, so it comes before that of them all."""
    order = ("BROKEN", "open", None, "KNOWN", "FLAKY")
    return order.index("open" if finding.open else finding.standing), len(finding.regressions)


def _deciding(record: Record) -> list[Series]:
    return [series for series in record.series if not series.advisory]


def _failed(output: Record) -> list[Series]:
    return [series for series in _deciding(output) if series.outcome is Outcome.FAIL]


def _was_good(case: Partners, output: Record, votes: Series) -> bool:
    """A person's label overrules the baseline, and so do new criteria or a new threshold."""
    old = case[votes.name]
    alike = (old.setup, old.threshold) == (votes.setup, votes.threshold) and not votes.settled
    return alike and verdicts_of(old).get(output.fingerprint or "", False)


def _case_id(output: Record) -> str:
    return str(replace(CaseId.parse(output.id), output=0))
