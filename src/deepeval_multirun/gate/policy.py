"""What makes a whole run red, and what keeps it from becoming the baseline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.gate import BaselineCheck, entries_of
from deepeval_multirun.gate.entries import ONE_OUTPUT, NotRun, merged, took_one_output
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.notes import note
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage.baseline import Entry, update_baseline

CUT_SHORT = Notice("The run was cut short, so cases may be missing.", failed=True)
_BLIND = "Most of the baseline's cases had no verdict, so the gate cannot pass this run."


def on_baseline(check: BaselineCheck | None, path: object) -> Iterator[Notice]:
    if check is None:
        yield Notice(f"There is no baseline {path} yet, so nothing was compared.", about="baseline")
    elif ids := some_of([each.id for each in check.regressions]):
        yield Notice(f"The run regressed against {path}: {ids}.", failed=True, about="baseline")
    elif check.blind:
        yield Notice(_BLIND, failed=True, about="baseline")


def counted(records: Iterable[Record]) -> list[Record]:
    """The cases that a pass rate is of."""
    return [record for record in records if not (record.run or record.advisory or record.skipped)]


def on_pass_rate(records: Sequence[Record], least: float) -> Notice:
    judged, met = counted(records), False
    if missing := sorted(record.id for record in judged if not record.outcome):
        text = (
            f"{plural(len(missing), 'case')} had no verdict, which a minimum pass rate never "
            f"forgives: {some_of(missing)}."
        )
    elif not judged:
        text, met = "No case was judged, so the minimum pass rate had nothing to decide.", True
    else:
        passed = sum(record.passed for record in judged)
        needed = next(passes for passes in count() if passes / len(judged) >= least)
        met = passed >= needed
        text = (
            f"{passed:,} of {plural(len(judged), 'judged case')} passed, which "
            f"{'meets' if met else 'is below'} the minimum pass rate of "
            f"{least * 100:g}% ({needed:,} needed)."
        )
    return Notice(text, failed=not met, about="pass_rate")


def why_not_to_save(records: Sequence[Record], notices: Sequence[Notice]) -> str | None:
    """Failed verdicts and assertions are saved."""
    failed = [each for each in notices if each.failed and each.about not in ("check", "pass_rate")]
    if CUT_SHORT in failed:
        return "the run was cut short"
    if stopped := sum(record.stopped for record in records):
        return f"the budget or the judge gave out on {plural(stopped, 'case')}"
    if crashed := sorted({each.test for each in failed if each.test}):
        return f"{plural(len(crashed), 'test')} ended in an error: {some_of(crashed)}"
    if any(each.text == _BLIND for each in failed):
        return "most of its cases had no verdict"
    if failed:
        return (
            "the run regressed. To accept the drop, run --multirun-save-baseline without "
            "--multirun-baseline"
        )
    if took_one_output(records):
        return ONE_OUTPUT
    return None if entries_of(records) else "no test voted, was rerun or recorded a rate"


def save(records: Sequence[Record], path: Path, shown: object, not_run: NotRun) -> list[str]:
    """Puts the cases in the baseline, beside those that it has, and says what was done."""
    whole: dict[str, Entry] = {}

    def update(old: dict[str, Entry]) -> dict[str, Entry]:
        whole.update(merged(records, old, not_run))
        return whole

    update_baseline(path, update)
    index, saved = BaselineIndex(whole), entries_of(records).values()
    ids = sorted({str(entry.id) for entry in saved})
    others = len({line.id or key for key, line in whole.items()}) - len(ids)
    kept = f", and kept the {others:,} others in it" if others else ""
    said = [f"Saved {plural(len(ids), 'case')} to {shown}{kept}"]
    if any(entry.confirmable for entry in saved):
        watched = {entry.id for entry in saved if index.check_of(entry).failures_needed}
        said.append(f"Confirming can watch {len(watched):,} of {plural(len(ids), 'case')}.")
        unwatched = (id for id in ids if id not in watched)
        said += note("Cannot be watched, for too few passing outputs", unwatched, 25)
    return said
