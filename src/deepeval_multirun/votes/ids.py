"""The ids of cases that their user did not name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from deepeval_multirun.adapter import AnyGolden, Case
from deepeval_multirun.adapter.cases import question
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.engine.evidence import around
from deepeval_multirun.recording import running_test


def case_id(case: Case | None) -> str:
    """With no case, that of the golden whose trace is judged."""
    if case and case.name:
        return case.name
    alone = CaseId("golden") if case is None else CaseId("", question(case))
    # A case inside a trial gets no record, so it must not use up one of the test's numbers.
    if around().inside_a_trial or not (test := running_test()):
        return str(alone)
    return str(CaseId(test.node_id).nth("number", test.number_of(str(alone))))


def batch_ids(cases: Sequence[Case | AnyGolden]) -> list[str]:
    """Unlike numbers, these stay with their cases when a dataset is reordered or grows."""
    base = test.node_id if (test := running_test()) else ""
    seen: Counter[str] = Counter()

    def derived(case: Case | AnyGolden) -> str:
        seen[asked := question(case)] += 1
        return str(CaseId(base, asked).nth("number", seen[asked]))

    return [case.name or derived(case) for case in cases]
