"""Words what saving did to a baseline: one line for each change, and the worst news first."""

from __future__ import annotations

from collections.abc import Mapping

from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.notes import MOST_UNWATCHED_SHOWN, note
from deepeval_multirun.gate.saving import Change, Saved
from deepeval_multirun.storage.entry import Entry

_IN_ORDER = (
    "No longer watched",
    "Dropped",
    "Added, but not watched",
    "Now watched",
    "Drawn again",
    "Moved",
    "Added",
)


def describe(old: Mapping[str, Entry], saved: Saved, path: object) -> list[str]:
    before, after = BaselineIndex(old), BaselineIndex(saved.baseline)
    told = [(_kind(change, before, after), change) for change in saved.changes]
    told.sort(key=lambda each: _IN_ORDER.index(each[0]))
    said = [f"{kind}: {one_line(change.name)}, {_details(kind, change)}" for kind, change in told]

    ours, others = len(saved.of_this_run), len(saved.baseline) - len(saved.of_this_run)
    if saved.changes:
        kept = f", beside {others:,} that this run did not judge" if others else ""
        said.append(
            f"Saved {plural(len(told), 'change')} to {path}. It has {plural(ours, 'check')}{kept}."
        )
    else:
        said.append(f"The baseline {path} needed no change.")
    said += note("Not saved, for too few outputs", saved.too_few_outputs)
    if after.can_confirm:
        deciding = [line for line in saved.baseline.values() if not line.advisory]
        unwatched = [line for line in deciding if not _is_watched(line, after)]
        watched = len(deciding) - len(unwatched)
        said.append(f"Confirming can watch {watched:,} of {plural(len(deciding), 'check')}.")
        listed = (f"{saved.of_this_run.get(x.key, x.key)} ({_count(x)})" for x in unwatched)
        said += note("Not watched", listed, MOST_UNWATCHED_SHOWN)
    return said


def _kind(change: Change, before: BaselineIndex, after: BaselineIndex) -> str:
    old, new = change.before, change.after
    if not new:
        return "Dropped"
    is_watched = _is_watched(new, after)
    if not old:
        return "Added" if is_watched or new.advisory else "Added, but not watched"
    if _is_watched(old, before) != is_watched:
        return "Now watched" if is_watched else "No longer watched"
    return "Moved" if (old, old.outputs) == (new, new.outputs) and not change.why else "Drawn again"


def _details(kind: str, change: Change) -> str:
    if kind == "Moved" and change.before and change.after:
        if change.before.id == change.after.id:
            return "whose line now has its present test and tags"
        return f"which was {one_line(change.before.key)}"
    counts = " -> ".join(_count(line) for line in (change.before, change.after) if line)
    return f"{counts}, as {one_line(change.why)}" if change.why else counts


def _is_watched(line: Entry, baseline: BaselineIndex) -> bool:
    if line.confirmable:
        return bool(baseline.check_of(line).failures_needed)
    return line.has_a_pass_to_lose


def _count(line: Entry) -> str:
    return f"{line.k} of {line.n}"
