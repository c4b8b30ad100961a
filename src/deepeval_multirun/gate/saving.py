"""Puts a run's checks in a baseline, and says what that changed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from deepeval_multirun.core.ids import family_of, function_of
from deepeval_multirun.gate.confirmed import was_confirmed
from deepeval_multirun.gate.entries import has_count
from deepeval_multirun.gate.index import BaselineIndex, Check, IsGone
from deepeval_multirun.gate.outputs import rule_for_a_line
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Fixed, Outcome
from deepeval_multirun.storage.baseline_lines import FreeKeys, line_of, to_fields
from deepeval_multirun.storage.entry import Entry

PASSES_TO_MEND = 10
_EDITED = "its case was edited"


class Saving(Enum):
    SAVE = "save"
    """The run's checks replace their lines, and the other lines stay."""
    UPDATE = "update"
    """Only what is new, changed or mended is written, and what has gone is removed."""
    REPLACE = "replace"
    """The run's checks are the whole baseline."""


@dataclass(frozen=True)
class Change:
    """A line that was added, removed, drawn again or moved."""

    name: str
    before: Entry | None
    after: Entry | None
    why: str | None = None
    input: str | None = None
    """What its case asks, if it has no name. The baseline does not hold this."""


@dataclass
class Saved:
    baseline: dict[str, Entry]
    changes: list[Change] = field(default_factory=list)
    of_this_run: dict[str, str] = field(default_factory=dict)
    """What this run calls each of its checks, by the key of that check's line."""
    too_few_outputs: list[str] = field(default_factory=list)
    """The checks that needed a line, but whose run did not draw the outputs for one."""

    def keep(self, line: Entry, name: str) -> None:
        """Puts in the line of a check that this run has."""
        self.baseline[line.key] = line
        self.of_this_run[line.key] = name


def checks_to_draw(
    outputs: Sequence[Record], baseline: Mapping[str, Check], samples: int, how: Saving | None
) -> frozenset[str]:
    """The checks of a case that need another output before the baseline can be saved."""
    return frozenset(
        name
        for name, verdicts in _by_check(outputs).items()
        if len(verdicts) < _outputs_wanted(verdicts, baseline.get(name), samples, how)
    )


def rules_for_lines(
    outputs: Sequence[Record], baseline: Mapping[str, Check], samples: int, how: Saving | None
) -> dict[str, Fixed]:
    """The rule of each check of a case whose outputs were drawn for a new line."""
    return {
        name: rule_for_a_line(len(verdicts))
        for name, verdicts in _by_check(outputs).items()
        if _outputs_wanted(verdicts, baseline.get(name), samples, how)
    }


def _by_check(outputs: Sequence[Record]) -> dict[str, list[Series]]:
    """Advisory checks get lines too, but not a metric that gives only a score."""
    drawn = defaultdict(list)
    for votes in (each for output in outputs for each in output.series if not each.score_only):
        drawn[votes.name].append(votes)
    return drawn


def _outputs_wanted(
    verdicts: Sequence[Series], check: Check | None, samples: int, how: Saving | None
) -> int:
    """How many outputs a check's new line needs. 0 if its line is to be left alone."""
    if not may_get_a_new_line(check, how):
        return 0
    if how is not Saving.UPDATE or not (check and check.is_comparable):
        return samples
    may_be_mended = all(each.outcome is Outcome.PASS for each in verdicts)
    return PASSES_TO_MEND if may_be_mended else 0


def may_get_a_new_line(check: Check | None, how: Saving | None) -> bool:
    """An update leaves alone the lines that are watched or advisory, unless their check changed."""
    if how is Saving.UPDATE and check and check.is_comparable:
        return not (check.rule or check.line.advisory)
    return how is not None


def save_into(
    baseline: Mapping[str, Entry], records: Sequence[Record], how: Saving, is_gone: IsGone
) -> Saved:
    """Gives the baseline as it should now be, and what changed. It reads and writes nothing."""
    unclaimed, saved = dict(baseline), Saved({})
    rewritten: list[Change] = []
    for case, series, check in _with_lines(records, unclaimed, is_gone):
        before, why = (check.line, check.change) if check else (None, None)
        after = _next_line(case, series, check, how)
        if before and after is before:
            saved.keep(before, case.key(series))
        elif before or after:
            asked = None if case.named else case.input
            rewritten.append(Change(case.key(series), before, after, why, asked))
        if (why or not before) and has_count(series) and not _is_fit_for_a_line(case, series):
            saved.too_few_outputs.append(case.key(series))

    removed = {key: unclaimed[key] for key in _to_remove(unclaimed, rewritten, how, is_gone)}
    saved.baseline |= {key: line for key, line in unclaimed.items() if key not in removed}
    # New keys are given last, so that no line which stays loses its own.
    keys = FreeKeys(saved.baseline)
    for change in rewritten:
        if after := change.after and keys.give(change.after):
            saved.keep(after, change.name)
        if after and not change.before and after.key in removed:
            change = replace(change, before=removed.pop(after.key), why=_EDITED)
        saved.changes.append(replace(change, after=after))
    saved.changes += [Change(key, line, None) for key, line in removed.items()]
    return saved


def _first_repeats(cases: Sequence[Record], index: BaselineIndex) -> Iterator[Record]:
    """Under confirming, a test that is repeated gets the lines that it would have otherwise."""
    seen = set()
    for case in cases:
        if not (unrepeated := case.drawn and index.without_repeat(case)):
            yield case
        elif unrepeated.id not in seen:
            seen.add(unrepeated.id)
            yield unrepeated


def _with_lines(
    records: Sequence[Record], unclaimed: dict[str, Entry], is_gone: IsGone
) -> Iterator[tuple[Record, Series, Check | None]]:
    """Each check of the run with its line, which is taken out of `unclaimed`."""
    cases = sorted((record for record in records if record.is_gated), key=lambda each: each.id)
    index = BaselineIndex(dict(unclaimed))
    cases = list(_first_repeats(cases, index))
    found = index.find_all(cases, is_gone)
    for key in (check.line.key for checks in found for check in checks.values()):
        del unclaimed[key]
    for case, checks in zip(cases, found, strict=True):
        for series in case.series:
            check = checks.get(series.name)
            if not check and _is_fit_for_a_line(case, series):
                check = _under_the_same_name(case, series, unclaimed)
            yield case, series, check


def _is_fit_for_a_line(case: Record, series: Series) -> bool:
    """Outputs that were drawn only to confirm a failure are no fair sample."""
    if case.drawn and was_confirmed(case):
        return Entry.of(case, series).confirmable and has_count(series)
    return has_count(series)


def _under_the_same_name(case: Record, series: Series, unclaimed: dict[str, Entry]) -> Check | None:
    """Takes the line of a named case that was edited, or one of version 1, which has only a key."""
    for key in (line_of(case, series).key, case.key(series)):
        if (line := unclaimed.get(key)) and (line.named or not line.id):
            return Check(unclaimed.pop(key), change=_EDITED if line.id else None)
    return None


def _next_line(case: Record, series: Series, check: Check | None, how: Saving) -> Entry | None:
    """The line that a check is to have: a new one, its old one, or its old one under a new id."""
    drawn = line_of(case, series)
    is_fit = _is_fit_for_a_line(case, series)
    if not check:
        return drawn if is_fit else None
    old = check.line
    if not is_fit:
        return None if how is Saving.REPLACE else _following(old, drawn)
    if how is not Saving.UPDATE:
        return old if _says_the_same(old, drawn) else drawn
    if check.change or not old.id or _can_be_watched_at_last(old, drawn):
        return drawn
    is_mended = drawn.confirmable and drawn.k == drawn.n >= PASSES_TO_MEND
    if is_mended and not (check.rule or old.advisory):
        return replace(drawn, mended=True)
    return _following(old, drawn)


def _can_be_watched_at_last(old: Entry, drawn: Entry) -> bool:
    """Whether a line that was saved without confirming has found a better one."""
    now_passes = drawn.has_a_pass_to_lose and not old.has_a_pass_to_lose
    return not old.confirmable and (drawn.confirmable or now_passes)


def _following(old: Entry, now: Entry) -> Entry:
    """A line follows its case to a new name, test or tag, but not to another place in a list."""

    def whose(line: Entry) -> object:
        return line.named and line.id, family_of(line.judged_in or ""), line.tags

    if not old.id or whose(old) == whose(now):
        return old
    return replace(old, id=now.id, named=now.named, test=now.test, tags=now.tags)


def _says_the_same(old: Entry, drawn: Entry) -> bool:
    """Drawn again with the same verdicts and first votes, a line is left alone."""

    def said(line: Entry) -> object:
        return to_fields(replace(line, key=drawn.key, id=drawn.id, test=None))

    return _following(old, drawn) is old and said(old) == said(drawn)


def _to_remove(
    unclaimed: Mapping[str, Entry], rewritten: Sequence[Change], how: Saving, is_gone: IsGone
) -> list[str]:
    if how is Saving.REPLACE:
        return list(unclaimed)
    gone = [key for key, line in unclaimed.items() if is_gone(line)]
    if how is Saving.UPDATE:
        return gone

    def kind(line: Entry) -> object:
        return function_of(line.judged_in or ""), line.metric

    # An edited case is a new one, and takes the place of one that its test no longer has.
    added = Counter(kind(each.after) for each in rewritten if each.after and not each.before)
    removed = []
    for key in gone:
        if added[kind(unclaimed[key])]:
            added[kind(unclaimed[key])] -= 1
            removed.append(key)
    return removed
