"""What we take from DeepEval's cases: their ids, their text, and whether metrics fit them."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

from deepeval.dataset import EvaluationDataset
from deepeval.metrics import BaseConversationalMetric
from deepeval.test_case import ConversationalTestCase

from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.recording import running_test
from deepeval_multirun.votes import Case
from deepeval_multirun.votes.voter import Voter

__tracebackhide__ = True


def checked_cases(cases: Iterable[Case] | EvaluationDataset, voters: Sequence[Voter]) -> list[Case]:
    if isinstance(cases, EvaluationDataset):
        if cases.goldens and not cases.test_cases:
            raise ConfigError(
                "The dataset has goldens but no test cases. Run your application on each golden "
                "and add the result with dataset.add_test_case(...)."
            )
        cases = cases.test_cases
    if isinstance(cases, Case | str) or not isinstance(cases, Iterable):
        raise Given("test_cases", type(cases)).refused("give a list or an EvaluationDataset")
    return [checked_case(case, voters) for case in cases]


def checked_case(case: object, voters: Sequence[Voter]) -> Case:
    if not isinstance(case, Case):
        raise Given("test_case", case).refused("give an LLMTestCase or a ConversationalTestCase")
    for voter in voters:
        conversational = isinstance(voter.metric, BaseConversationalMetric)
        if conversational != isinstance(case, ConversationalTestCase):
            needs = "a ConversationalTestCase" if conversational else "an LLMTestCase"
            raise ConfigError(f"The metric {voter.name} needs {needs}, not {type(case).__name__}.")
    return case


def input_and_output(case: Case) -> tuple[str, str | None]:
    """For a conversation: all up to the last reply, and that reply."""
    if not isinstance(case, ConversationalTestCase):
        return case.input, case.actual_output
    turns = list(case.turns)
    reply = turns.pop().content if turns and turns[-1].role == "assistant" else None
    return "\n".join(f"{turn.role}: {turn.content}" for turn in turns), reply


def case_id(case: Case) -> str:
    test = running_test()
    return case.name or (test.case_id(_fingerprint(case)) if test else _fingerprint(case))


def batch_ids(cases: Sequence[Case]) -> list[str]:
    """Unlike numbers, these stay with their cases when a dataset is reordered or grows."""
    prefix = f"{test.node_id}#" if (test := running_test()) else ""
    seen: Counter[str] = Counter()

    def derived(case: Case) -> str:
        seen[fingerprint := _fingerprint(case)] += 1
        return prefix + fingerprint + (f"#{seen[fingerprint]}" if seen[fingerprint] > 1 else "")

    return [case.name or derived(case) for case in cases]


def _fingerprint(case: Case) -> str:
    """From the input alone, since the output differs from run to run."""
    if isinstance(case, ConversationalTestCase):
        asked = case.scenario or "\n".join(t.content for t in case.turns if t.role == "user")
    else:
        asked = case.input
    return "case-" + hashlib.sha256(str(asked).encode("utf-8", "replace")).hexdigest()[:12]
