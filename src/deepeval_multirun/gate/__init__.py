"""The regression gate, which compares a run with a baseline and saves runs as one.

This file has the two public functions. The gate works in one of two ways. With *confirming*, a
check that fails is given further outputs during the run, until chance is ruled out or the check is
excused. Start with `standing.py` for that. The *plain gate* serves the cases that were not
confirmed: it only tests their counts against the baseline's, once the run is over.

| During a run | Job |
|---|---|
| `index`, `lookup` | find a case's entries in the baseline, and the rule that confirms each |
| `standing` | decides whether a case is broken, excused or in need of another output |
| `drawing` | says how many votes a check needs, and how many outputs a new entry needs |
| `outputs` | sums up a case's outputs in one record |
| `must_pass` | marks the checks whose failures are never excused |

| After a run | Job |
|---|---|
| `comparison` | compares the whole run with the baseline, by the next five modules |
| `entries` | turns the run's records into entries |
| `matching` | pairs each check of the run with its entry |
| `confirmed_run` | finds the regressions among the confirmed cases |
| `regressions` | finds them among the other cases, which is the plain gate |
| `notes` | words the caveats |
| `policy` | says what makes the run red, and whether it may be saved |

| Saving | Job |
|---|---|
| `from_runs` | pools several ordinary runs into the outputs of one baseline |
| `saving` | computes the new baseline from the old one and a run |
| `change_report` | words what that changed |
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.gate import notes
from deepeval_multirun.gate.change_report import describe_changes
from deepeval_multirun.gate.comparison import BaselineComparison, compare
from deepeval_multirun.gate.entries import (
    FROM_STORED_OUTPUTS,
    ONE_OUTPUT_A_CASE,
    entries_of,
    took_one_output,
    were_all_judged_again,
)
from deepeval_multirun.gate.regressions import SUITE_ID, Regression
from deepeval_multirun.gate.saving import SaveMode, save_into
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.storage.baseline import read_baseline, write_baseline
from deepeval_multirun.storage.entry import BaselineEntry
from deepeval_multirun.storage.files import PathLike

__all__ = [
    "SUITE_ID",
    "BaselineComparison",
    "Regression",
    "check_regression",
    "compare",
    "entries_of",
    "save_baseline",
]
__tracebackhide__ = True


def save_baseline(results: Iterable[Result], path: PathLike) -> None:
    """Writes the counts of these results as the new baseline, in place of any file at `path`.

    It prints a line for each change, starting with the checks that are no longer watched. The
    lines go to standard error, so that the calling program keeps its own output.
    """
    records = to_records(results)
    if took_one_output(records):
        raise ConfigError(f"These results cannot be saved as a baseline, as {ONE_OUTPUT_A_CASE}.")
    if were_all_judged_again(records):
        raise ConfigError(f"These results cannot be saved as a baseline, as {FROM_STORED_OUTPUTS}.")
    entries_of(records)  # Raises if two cases share an id.
    old: dict[str, BaselineEntry] = {}
    with suppress(ConfigError):  # A damaged file is replaced like any other.
        old = read_baseline(Path(path)) or {}
    saved = save_into(old, records, SaveMode.REPLACE, is_gone=lambda _: True)
    write_baseline(saved.baseline, Path(path))
    print("\n".join(describe_changes(old, saved, path)), file=sys.stderr)
    _warn(note.in_brief() for note in notes.left_out_notes(records, "Left out of the baseline"))


def check_regression(
    results: Iterable[Result],
    baseline_path: PathLike,
    alpha: float = 0.05,
    *,
    method: str = "exact",
    deterministic: bool = False,
) -> list[tuple[str, float]]:
    """Returns the id and the p-value of each check that has dropped since the baseline.

    A drop that is spread over many cases has the id "<suite>". `alpha` bounds the chance of any
    false alarm in the whole suite. Anything that could not be compared is reported in a warning.

    All the votes on a new output count as one trial, since the output may just be unlucky. Set
    `deterministic` if one input always gives one output, so that every vote counts. If the
    results' failures were confirmed, the drops are the BROKEN cases, or else the suite.
    """
    baseline = read_baseline(Path(baseline_path))
    records = to_records(results)
    comparison = compare(records, baseline or {}, alpha, method, deterministic)
    if baseline is not None:
        _warn(text for text in comparison.note_texts if text != notes.PARTIAL_DROPS_NOTE)
        _warn(notes.listing_text("Failed, but not confirmed", comparison.unconfirmed))
    broke_must_pass = (record.id for record in records if record.broke_must_pass)
    _warn(notes.listing_text("Failed, and must pass", broke_must_pass))
    return [(regression.id, regression.pvalue) for regression in comparison.regressions]


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, MultiRunWarning, stacklevel=3)
