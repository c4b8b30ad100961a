"""What a reader should know in order to trust the gate's answer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from deepeval_multirun.core.text import some_of
from deepeval_multirun.gate.entries import Matching, Pair
from deepeval_multirun.gate.trials import Regression, counts_outputs
from deepeval_multirun.records import Record
from deepeval_multirun.storage.baseline import Entry

_MOST_TURNS_SHOWN = 20
_NOTHING = (
    "Nothing was compared, as no case has a count both in this run and in the baseline. Check that "
    "it is the right file, or save it again."
)
_NO_RESULTS = (
    "Nothing was compared, as no test voted, was rerun or recorded a rate. A plain assert_test "
    "votes only under --multirun."
)
_NO_OUTPUTS = (
    "The baseline does not say which outputs were judged, as in version 1, so every vote counts "
    "and one unlucky output can raise a false alarm. Save it again."
)
_SAMPLE_MORE = (
    "One new output that fails may be bad luck. For enough evidence on one case, sample several "
    "outputs with evaluate_app or @pytest.mark.llm(threshold=...). If one input always gives one "
    "output, say so with --multirun-deterministic or deterministic=True."
)
_DRAW_MORE = (
    "For enough evidence on one case, take more votes, runs or samples on both sides, and fix "
    "their number in advance. Five can name only a case that falls from all to none."
)


def on_comparison(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    matching: Matching,
    regressions: Sequence[Regression],
    deterministic: bool,
) -> list[str]:
    pairs = matching.pairs
    new = matching.entries.keys() - {pair.key for pair in pairs}
    missing = (
        f"the former {key}" if key in matching.entries else key
        for key in sorted(baseline.keys() - matching.partners.values())
    )
    edited = (p.record.id for p in pairs if _differ(p.before.case, p.after.case))
    reworded = (p.key for p in pairs if _differ(p.before.setup, p.after.setup))
    unpooled = (
        pair.key
        for pair in pairs
        if pair.before.stopped_by != pair.after.stopped_by
        if not counts_outputs(pair, deterministic)
    )
    return [
        *([] if pairs else [_NOTHING if records else _NO_RESULTS]),
        *_turns(pairs, regressions, deterministic),
        *([_NO_OUTPUTS] if _lacks_outputs(records, baseline, pairs) else []),
        *_note("New, so not compared", sorted(new)),
        *_note("In the baseline but missing from this run", missing),
        *left_out(records, "Not compared"),
        *_note("The input changed", edited),
        *_note("The metric's criteria or options changed", reworded),
        *_note("The judge model changed", _differences("judge", pairs)),
        *_note("The threshold changed", _differences("threshold", pairs)),
        *_note("The stopping rule changed, so left out of the suite-wide test", unpooled),
    ]


def left_out(records: Sequence[Record], lead: str) -> list[str]:
    cases = sorted((record for record in records if not record.run), key=lambda each: each.id)
    undecided = (each.id for each in cases if each.outcome is None and not each.skipped)
    settled = (each.key(series) for each in cases for series in each.series if series.settled)
    return [
        *_note(f"{lead} for having no verdict", undecided),
        *_note(f"{lead} for being skipped", (each.id for each in cases if each.skipped)),
        *_note(f"{lead} for being settled by a person's label", settled),
    ]


def _turns(
    pairs: Sequence[Pair], regressions: Sequence[Regression], deterministic: bool
) -> list[str]:
    fell = [pair for pair in pairs if pair.turned and not pair.passed]
    rose = [pair for pair in pairs if pair.turned and pair.passed]
    named = {regression.id for regression in regressions}
    advice = {
        _SAMPLE_MORE if counts_outputs(pair, deterministic) and pair.after.output else _DRAW_MORE
        for pair in fell
        if pair.key not in named
    }
    return [
        *_note("Turned from pass to fail", (pair.key for pair in fell), _MOST_TURNS_SHOWN),
        *_note("Turned from fail to pass", (pair.key for pair in rose), _MOST_TURNS_SHOWN),
        *sorted(advice),
    ]


def _lacks_outputs(
    records: Sequence[Record], baseline: Mapping[str, Entry], pairs: Sequence[Pair]
) -> bool:
    if baseline and not any(entry.id for entry in baseline.values()):
        return any(record.kind == "votes" and not record.run for record in records)
    return any(pair.after.outputs and not pair.before.outputs for pair in pairs)


def _differ(before: str | None, after: str | None) -> bool:
    return None not in (before, after) and before != after


def _differences(field: str, pairs: Iterable[Pair]) -> list[str]:
    values = ((p.key, getattr(p.before, field), getattr(p.after, field)) for p in pairs)
    return [f"{key} ({old} to {new})" for key, old, new in values if old not in (None, new)]


def _note(what: str, ids: Iterable[str], shown: int = 5) -> list[str]:
    listed = list(dict.fromkeys(ids))
    return [f"{what}: {some_of(listed, shown)}."] if listed else []
