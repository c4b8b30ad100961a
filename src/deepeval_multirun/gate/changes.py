"""Words what saving did to a baseline: one line for each change, and the worst news first."""

from __future__ import annotations

from collections.abc import Mapping

from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.notes import MOST_UNWATCHED_SHOWN, note, on_shallow_lines
from deepeval_multirun.gate.saving import Change, Saved
from deepeval_multirun.storage.entry import Entry

_IN_ORDER = (
    "No longer watched",
    "Weakened",
    "Removed",
    "Added, but not watched",
    "Now watched",
    "Drawn again",
    "Moved",
    "Added",
)
_MOST_OF_AN_INPUT = 60
_ENOUGH_OUTPUTS = 5
_ON_WEAKENED = (
    "A line of fewer outputs takes more rounds to confirm, and a line of votes cannot be "
    "confirmed. Unless you meant that, restore the file and save from five outputs or runs."
)


def describe(old: Mapping[str, Entry], saved: Saved, path: object) -> list[str]:
    before, after = BaselineIndex(old), BaselineIndex(saved.baseline)
    told = [(_kind(change, before, after), change) for change in saved.changes]
    told.sort(key=lambda each: _IN_ORDER.index(each[0]))
    said = [f"{kind}: {_name(change)}, {_details(kind, change)}" for kind, change in told]
    said.append(_in_all(saved, path))
    if any(kind == "Weakened" for kind, _ in told):
        said.append(_ON_WEAKENED)
    said += note("Not saved, for too few outputs", saved.too_few_outputs)
    if after.can_confirm:
        deciding = [line for line in saved.baseline.values() if not line.advisory]
        unwatched = [line for line in deciding if not _is_watched(line, after)]
        watched = len(deciding) - len(unwatched)
        said.append(f"Confirming can watch {watched:,} of {plural(len(deciding), 'check')}.")
        names = saved.of_this_run
        listed = (f"{names[x.key]} ({_count(x)})" for x in unwatched if x.key in names)
        said += note("Not watched", listed, MOST_UNWATCHED_SHOWN)
        said += on_shallow_lines(after.checks())
    return said


def _in_all(saved: Saved, path: object) -> str:
    judged, checks = len(saved.of_this_run), len(saved.baseline)
    if not saved.changes:
        unchanged = "needed no change" if judged else "is unchanged, as this run judged none of it"
        return f"The baseline {path} {unchanged}."
    part = f", of which this run judged {judged:,}" if judged < checks else ""
    changes = plural(len(saved.changes), "change")
    return f"Saved {changes} to {path}. It has {plural(checks, 'check')}{part}."


def _name(change: Change) -> str:
    asks = f' ("{one_line(change.input, _MOST_OF_AN_INPUT)}")' if change.input else ""
    return one_line(change.name) + asks


def _kind(change: Change, before: BaselineIndex, after: BaselineIndex) -> str:
    old, new = change.before, change.after
    if not new:
        return "Removed"
    is_watched = _is_watched(new, after)
    if not old:
        return "Added" if is_watched or new.advisory else "Added, but not watched"
    if _is_watched(old, before) != is_watched:
        return "Now watched" if is_watched else "No longer watched"
    if (
        is_watched
        and old.confirmable
        and (not new.confirmable or new.n < min(old.n, _ENOUGH_OUTPUTS))
    ):
        return "Weakened"
    is_as_before = (old, old.outputs, old.drawn) == (new, new.outputs, new.drawn)
    return "Moved" if is_as_before and not change.why else "Drawn again"


def _details(kind: str, change: Change) -> str:
    if kind == "Moved" and change.before and change.after:
        if change.before.id == change.after.id:
            return "whose line now has its present test and tags"
        return f"which was {one_line(change.before.key)}"
    counts = " -> ".join(_count(line) for line in (change.before, change.after) if line)
    return f"{counts}, as {one_line(change.why)}" if change.why else counts


def _is_watched(line: Entry, baseline: BaselineIndex) -> bool:
    if line.confirmable:
        return baseline.check_of(line).rule is not None
    return line.has_a_pass_to_lose


def _count(line: Entry) -> str:
    return f"{line.k} of {line.n}" + (" votes" if line.metric and not line.sampled else "")
