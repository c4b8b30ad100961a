"""Defines `load_cases`, which rebuilds test cases from stored results, to be judged again.

It remembers which record each case came from, so that `case.py` can give the new votes the same id
and fingerprint.
"""

from __future__ import annotations

import os
import warnings
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence

from deepeval_multirun.adapter import Case, internals
from deepeval_multirun.adapter.case_codec import FIELD_LIMIT, from_stored
from deepeval_multirun.adapter.cases import output_fingerprint
from deepeval_multirun.analysis.label_matching import LabelFinder
from deepeval_multirun.analysis.shared_outputs import merged_outputs
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.records import Record
from deepeval_multirun.storage.labels import AnyLabels, as_labels
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True

_REASONS_TO_LEAVE_OUT = {
    "older": "written by a release before 0.4, which did not keep whole cases",
    "hidden": "with text that was hidden, as it looked like a key or a password",
    "cut": f"with a field that was cut at {FIELD_LIMIT:,} characters",
    "trace": "with a trace",
    "object": "with an object that JSON cannot hold, as in metadata or a tool's output",
    "picture": "with a picture that has gone, or was never in a file",
    "refused": "that DeepEval would not take, as when its audio has gone",
    "changed": "that did not come back with the same fingerprint, as when a file was edited",
}

# The key is `id(case)`. DeepEval's cases cannot be hashed, and an extra attribute on one would make
# it unequal to the case that was judged.
_records_of_loaded_cases: dict[int, Record] = {}


class _CannotRebuildError(Exception):
    """An output cannot be rebuilt exactly. The message is a key of `_REASONS_TO_LEAVE_OUT`."""


def load_cases(results: AnyRun, labels: AnyLabels | None = None) -> list[Case]:
    """Returns a DeepEval test case for each distinct output in earlier results.

    `results` is the path of a results file, or the results themselves. With `labels`, only the
    outputs that have a label are returned. Use this to try a new judge on old outputs:

        cases = load_cases("results.jsonl")
        MultiRunEvaluator().evaluate(cases, [AnswerRelevancyMetric(model=new_judge)])

    Each case equals the one that was judged, and keeps its id and fingerprint when it is judged
    again. An output that cannot be rebuilt exactly is left out, with a warning. Raises ConfigError
    if that leaves no case.
    """
    source = f"in {results}" if isinstance(results, str | os.PathLike) else "in these results"
    records = read_run(results, may_be_several_runs=True)[0]
    outputs = _outputs_to_load(records, labels, source)

    cases = []
    left_out_ids: dict[str, list[str]] = defaultdict(list)
    for output in outputs:
        try:
            case = _rebuild_case(output)
        except _CannotRebuildError as error:
            reason = _REASONS_TO_LEAVE_OUT[str(error)]
            left_out_ids[reason].append(output.id)
            continue
        cases.append(case)
        _records_of_loaded_cases[id(case)] = output
        weakref.finalize(case, _records_of_loaded_cases.pop, id(case))

    reasons = _describe_left_out(left_out_ids)
    if not cases:
        raise ConfigError(
            f"No output {source} can be judged again: {reasons}. Mend that if you can, and run the "
            "suite again for new results."
        )
    if left_out_ids:
        count = f"{len(outputs) - len(cases):,} of the {plural(len(outputs), 'output')} {source}"
        problem = f"Left out {count}, which cannot come back exactly: {reasons}."
        warnings.warn(problem, MultiRunWarning, stacklevel=2)
    return cases


def record_loaded_from(case: Case) -> Record | None:
    """Returns the record from which `load_cases` made this very object.

    Returns None for any other case, and for one whose output has been edited since.
    """
    output = _records_of_loaded_cases.get(id(case))
    if output is not None and _has_same_fingerprint(case, output):
        return output
    return None


def _outputs_to_load(records: list[Record], labels: AnyLabels | None, source: str) -> list[Record]:
    """Returns the distinct outputs, or those with a label. Raises ConfigError if there are none."""
    outputs = merged_outputs(records)
    if not outputs:
        raise ConfigError(
            f"No output was judged {source}. Give the results of multirun_assert_test, "
            "MultiRunEvaluator or pytest --multirun."
        )
    if labels is None:
        return outputs
    finder = LabelFinder(as_labels(labels), outputs)
    labelled = [output for output in outputs if finder.labels_of(output)]
    if not labelled:
        raise ConfigError(
            f"No output {source} has one of these labels. Give the results that were labelled, or "
            "leave out labels to load every output."
        )
    return labelled


def _rebuild_case(output: Record) -> Case:
    """Returns the test case that was judged, or raises `_CannotRebuildError`."""
    stored = output.test_case
    if stored is None:
        raise _CannotRebuildError("older")
    if stored.loss:
        raise _CannotRebuildError(stored.loss)
    pictures = stored.pictures or {}
    if not all(internals.restore_picture(*picture) for picture in pictures.items()):
        raise _CannotRebuildError("picture")
    try:
        case = from_stored(stored, output.input, output.output)
    except Exception:  # DeepEval raises errors of many kinds for a case that it refuses.
        raise _CannotRebuildError("refused") from None
    if not _has_same_fingerprint(case, output):
        raise _CannotRebuildError("changed")
    return case


def _has_same_fingerprint(case: Case, output: Record) -> bool:
    extra_fields = output.test_case.also_read if output.test_case else None
    return output_fingerprint(case, set(extra_fields or ())) == output.fingerprint


def _describe_left_out(ids_by_reason: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(
        f"{len(ids):,} {reason} ({list_first_few(ids, 3)})" for reason, ids in ids_by_reason.items()
    )
