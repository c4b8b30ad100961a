"""Words what saving did to a baseline, with one line for each change and the worst news first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum

from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.notes import MAX_UNWATCHED_SHOWN, listing_text, shallow_baseline_warning
from deepeval_multirun.gate.saving import EntryChange, SaveResult
from deepeval_multirun.storage.entry import BaselineEntry

_MAX_INPUT_LENGTH = 60
_ENOUGH_OUTPUTS = 5
_ADVICE_IF_WEAKENED = (
    "A line of fewer outputs takes more rounds to confirm, and a line of votes cannot be "
    "confirmed. Unless you meant that, restore the file and save from five outputs or runs."
)


class _Kind(Enum):
    """The kinds of change, in the order in which they are reported."""

    NO_LONGER_WATCHED = "No longer watched"
    WEAKENED = "Weakened"
    REMOVED = "Removed"
    ADDED_UNWATCHED = "Added, but not watched"
    NOW_WATCHED = "Now watched"
    DRAWN_AGAIN = "Drawn again"
    MOVED = "Moved"
    ADDED = "Added"


def describe_changes(
    old: Mapping[str, BaselineEntry], saved: SaveResult, path: object
) -> list[str]:
    """Returns the lines to print after the baseline at `path` was saved over the `old` one."""
    old_index = BaselineIndex(old)
    new_index = BaselineIndex(saved.baseline)
    changes_by_kind: dict[_Kind, list[EntryChange]] = {kind: [] for kind in _Kind}
    for change in saved.changes:
        changes_by_kind[_kind_of(change, old_index, new_index)].append(change)

    report = [
        f"{kind.value}: {_subject(change)}, {_details(kind, change)}"
        for kind, changes in changes_by_kind.items()
        for change in changes
    ]
    report.append(_summary(saved, path))
    if changes_by_kind[_Kind.WEAKENED]:
        report.append(_ADVICE_IF_WEAKENED)
    report += listing_text("Not saved, for too few outputs", saved.too_few_outputs)
    if new_index.can_confirm:
        report += _describe_watching(saved, new_index)
    return report


def _summary(saved: SaveResult, path: object) -> str:
    judged = len(saved.run_keys)
    checks = len(saved.baseline)
    if not saved.changes:
        unchanged = "needed no change" if judged else "is unchanged, as this run judged none of it"
        return f"The baseline {path} {unchanged}."
    judged_part = f", of which this run judged {judged:,}" if judged < checks else ""
    changes = plural(len(saved.changes), "change")
    return f"Saved {changes} to {path}. It has {plural(checks, 'check')}{judged_part}."


def _describe_watching(saved: SaveResult, index: BaselineIndex) -> Iterator[str]:
    """Says how many checks the new baseline watches, and lists this run's that it does not."""
    deciding = [entry for entry in saved.baseline.values() if not entry.advisory]
    unwatched = [entry for entry in deciding if not _is_watched(entry, index)]
    watched = len(deciding) - len(unwatched)
    yield f"Confirming can watch {watched:,} of {plural(len(deciding), 'check')}."
    unwatched_in_run = [
        f"{saved.run_keys[entry.key]} ({_count_text(entry)})"
        for entry in unwatched
        if entry.key in saved.run_keys
    ]
    yield from listing_text("Not watched", unwatched_in_run, MAX_UNWATCHED_SHOWN)
    yield from shallow_baseline_warning(index.checks())


def _kind_of(change: EntryChange, old_index: BaselineIndex, new_index: BaselineIndex) -> _Kind:
    old, new = change.before, change.after
    if new is None:
        return _Kind.REMOVED
    is_watched = _is_watched(new, new_index)
    if old is None:
        return _Kind.ADDED if is_watched or new.advisory else _Kind.ADDED_UNWATCHED
    if _is_watched(old, old_index) != is_watched:
        return _Kind.NOW_WATCHED if is_watched else _Kind.NO_LONGER_WATCHED
    if is_watched and _is_weakened(old, new):
        return _Kind.WEAKENED
    # Entries are equal if their counts are, so the rest of the evidence is compared beside them.
    has_same_evidence = old == new and old.outputs == new.outputs and old.drawn == new.drawn
    return _Kind.MOVED if has_same_evidence and not change.reason else _Kind.DRAWN_AGAIN


def _is_weakened(old: BaselineEntry, new: BaselineEntry) -> bool:
    """Returns whether failures would be harder or impossible to confirm against the new entry."""
    if not old.confirmable:
        return False
    return not new.confirmable or new.n < min(old.n, _ENOUGH_OUTPUTS)


def _is_watched(entry: BaselineEntry, index: BaselineIndex) -> bool:
    """Returns whether a drop could be detected, by confirming or else by the plain gate."""
    if entry.confirmable:
        return index.check_of(entry).rule is not None
    return entry.has_a_pass_to_lose


def _subject(change: EntryChange) -> str:
    quoted_input = f' ("{one_line(change.input, _MAX_INPUT_LENGTH)}")' if change.input else ""
    return one_line(change.key) + quoted_input


def _details(kind: _Kind, change: EntryChange) -> str:
    if kind is _Kind.MOVED and change.before and change.after:
        if change.before.id == change.after.id:
            return "whose line now has its present test and tags"
        return f"which was {one_line(change.before.key)}"
    counts = " -> ".join(_count_text(entry) for entry in (change.before, change.after) if entry)
    return f"{counts}, as {one_line(change.reason)}" if change.reason else counts


def _count_text(entry: BaselineEntry) -> str:
    unit = " votes" if entry.metric and not entry.sampled else ""
    return f"{entry.k} of {entry.n}{unit}"
