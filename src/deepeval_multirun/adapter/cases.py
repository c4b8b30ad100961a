"""What we take from DeepEval's cases and goldens: their identity, their text and their kind."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Iterable, Mapping, Set
from functools import partial
from typing import Any

from deepeval.dataset import Golden
from deepeval.test_case import ConversationalTestCase, LLMTestCase
from pydantic import TypeAdapter

from deepeval_multirun.adapter import (
    AnyGolden,
    BaseConversationalMetric,
    BaseMetric,
    Case,
    EvaluationDataset,
    Metric,
)
from deepeval_multirun.adapter.case_codec import FIELD_LIMIT, to_stored
from deepeval_multirun.adapter.content import Content
from deepeval_multirun.adapter.describe import Description
from deepeval_multirun.adapter.internals import (
    spans_of,
    trace_of,
    with_media_named,
    without_media_ids,
)
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import redactor, with_secret_fields_hidden
from deepeval_multirun.core.stored_case import NOT_THE_OUTPUT, as_dialogue
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record

__tracebackhide__ = True

_FINGERPRINT_DIGITS = 16
_ANY_VALUE: TypeAdapter[Any] = TypeAdapter(Any)
_FROM_THE_DATASET = {
    "context",
    "expected_output",
    "expected_tools",
    "expected_outcome",
    "user_description",
}


def question(case: Case | AnyGolden) -> str:
    """A fingerprint of the input alone, since the output differs from run to run."""
    if isinstance(case, LLMTestCase | Golden):
        asked = case.input
    else:
        said = (turn.content for turn in case.turns or () if turn.role == "user")
        asked = case.scenario or "\n".join(said)
    return fingerprint(with_media_named(str(asked), fingerprint))


def everything(case: Case) -> str:
    """A fingerprint of all that a metric's code could read, such as timings."""
    content = Content([_fields(case), trace_of(case), spans_of(case)])
    return uuid.uuid4().hex if content.doubt else content.key()


def blank_record(
    id: str, case: Case, redact: Callable[[str], str], read: Set[str] = frozenset()
) -> Record:
    """The case's identity and text, before any vote. A field that is `read` always counts."""
    shown = _in_fingerprint(case, read)
    texts = {name: partial(as_text, value, redact) for name, value in shown.items()}
    stored = to_stored(case, redact, read & NOT_THE_OUTPUT, texts)
    asked, answered = _input_and_output(case)
    return Record(
        id=id,
        kind="votes",
        named=id == case.name,
        case=question(case),
        variant=_variant(case),
        fingerprint=Description(shown).key(_FINGERPRINT_DIGITS),
        tags=tags_of(case, redact),
        advisory=bool(getattr(case, "flaky", False)),
        input=redact(asked),
        output=answered and redact(answered),
        shown=stored.shown(),
        test_case=stored,
    )


def fingerprint_of(case: Case, read: Set[str]) -> str:
    """That of the output, with all else that a judge may be shown."""
    return Description(_in_fingerprint(case, read)).key(_FINGERPRINT_DIGITS)


def _in_fingerprint(case: Case, read: Set[str]) -> dict[str, Any]:
    traced = {"trace": trace_of(case), "spans": spans_of(case)}
    return _shown(_fields(case) | traced, NOT_THE_OUTPUT - read)


def golden_record(id: str, golden: AnyGolden) -> Record:
    asked = golden.input if isinstance(golden, Golden) else golden.scenario
    return Record(
        id=id,
        kind="votes",
        named=id == golden.name,
        case=question(golden),
        variant=_variant(golden),
        tags=tags_of(golden, redactor()),
        input=asked,
    )


def tags_of(case: Case | AnyGolden, redact: Callable[[str], str]) -> tuple[str, ...]:
    given = case.tags if isinstance(case, Case) else (case.additional_metadata or {}).get("tags")
    listed = sorted(given, key=str) if isinstance(given, Set) else given
    listed = listed if isinstance(listed, list | tuple) else [listed]
    return tuple(
        dict.fromkeys(filter(None, (redact(str(t).strip()) for t in listed if t is not None)))
    )


def case_from(golden: AnyGolden, output: object) -> Case:
    """From what an application returned for the golden."""
    if isinstance(output, Case):
        expected = getattr(golden, "expectations", None)
        lacks_them = expected and not output.expectations
        return output.model_copy(update={"expectations": expected}) if lacks_them else output
    if isinstance(output, str) and isinstance(golden, Golden):
        given = {name: v for name, v in golden if v is not None}
        shared = {name: v for name, v in given.items() if name in LLMTestCase.model_fields}
        metadata = {"additional_metadata": golden.additional_metadata}
        return LLMTestCase(**{**shared, **metadata, "actual_output": output})
    wanted = "the output as text, or an LLMTestCase"
    raise ConfigError(
        f"The app returned {repr(output)[:80]} ({type(output).__name__}). Return "
        f"{wanted if isinstance(golden, Golden) else 'a ConversationalTestCase'}."
    )


def fits(metric: Metric, case: Case | AnyGolden) -> bool:
    """A metric with both base classes, such as AgentJudge, fits both kinds of case."""
    return isinstance(metric, BaseConversationalMetric if is_conversation(case) else BaseMetric)


def is_conversation(case: Case | AnyGolden) -> bool:
    return not isinstance(case, LLMTestCase | Golden)


def checked_case(case: object, metrics: Mapping[str, Metric]) -> Case:
    """`metrics` are by their names."""
    if not isinstance(case, Case):
        raise Given("test_case", case).refused("give an LLMTestCase or a ConversationalTestCase")
    _check_fit(case, metrics)
    return case


def checked_cases(cases: object, metrics: Mapping[str, Metric]) -> list[Case]:
    if isinstance(cases, EvaluationDataset):
        if cases.goldens and not cases.test_cases:
            raise ConfigError(
                "The dataset has goldens but no test cases. Give it to evaluate_app, or run your "
                "application on each golden and add the result with dataset.add_test_case(...)."
            )
        cases = cases.test_cases
    return [checked_case(case, metrics) for case in _listed("test_cases", cases)]


def checked_goldens(goldens: object, metrics: Mapping[str, Metric]) -> list[AnyGolden]:
    if isinstance(goldens, EvaluationDataset):
        if goldens.test_cases and not goldens.goldens:
            raise ConfigError("The dataset has test cases but no goldens. Give it to evaluate.")
        goldens = goldens.goldens
    for golden in (listed := _listed("goldens", goldens)):
        if not isinstance(golden, AnyGolden):
            raise Given("golden", golden).refused("give a Golden or a ConversationalGolden")
        _check_fit(golden, metrics)
    return listed


def _listed(name: str, given: object) -> list[Any]:
    if isinstance(given, Case | AnyGolden | str) or not isinstance(given, Iterable):
        raise Given(name, type(given)).refused("give a list or an EvaluationDataset")
    return list(given)


def _check_fit(case: Case | AnyGolden, metrics: Mapping[str, Metric]) -> None:
    for name, metric in metrics.items():
        if not fits(metric, case):
            conversational = isinstance(metric, BaseConversationalMetric)
            needs = "a ConversationalTestCase" if conversational else "an LLMTestCase"
            raise ConfigError(f"The metric {name} needs {needs}, not {type(case).__name__}.")


def _variant(case: Case | AnyGolden) -> str | None:
    given = {name: v for name, v in _shown(_fields(case, _FROM_THE_DATASET), set()).items() if v}
    return Description(given).key(12) if given else None


def _fields(case: Case | AnyGolden, only: set[str] | None = None) -> dict[str, Any]:
    """Without defaults, so that a field which a later DeepEval adds changes no fingerprint."""
    dumped = case.model_dump(include=only, exclude_defaults=True, warnings=False)
    fields: dict[str, Any] = without_media_ids(dumped if only else dumped | _never_dumped(case))
    return fields


def _never_dumped(case: Case | AnyGolden) -> dict[str, Any]:
    """The fields that `model_dump` leaves out though metrics read them, such as a call's audio."""
    return {
        name: _ANY_VALUE.dump_python(getattr(case, name), warnings=False)
        for name, field in type(case).model_fields.items()
        if field.exclude and getattr(case, name) != field.default
    }


def _shown(fields: Mapping[str, Any], left_out: Set[str]) -> dict[str, Any]:
    shown = {name: v for name, v in fields.items() if v is not None and name not in left_out}
    if shown.get("type") == "FUNCTION":  # A tool call's default, which DeepEval always writes out.
        del shown["type"]
    nested = {"turns": left_out, "tools_called": frozenset(), "expected_tools": frozenset()}
    for name in nested.keys() & shown.keys():
        shown[name] = [_shown(each, nested[name]) for each in shown[name]]
    return shown


def as_text(value: object, redact: Callable[[str], str]) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = "\n\n".join(value)
    if not isinstance(value, str):
        plain = _with_all_secret_fields_hidden(json.loads(Description(value).text))
        value = json.dumps(plain, ensure_ascii=False, indent=1)
    text = redact(value)  # Before the cut, which could leave half a key that no pattern knows.
    more = len(text) - FIELD_LIMIT
    return f"{text[:FIELD_LIMIT]}... ({more:,} more characters)" if more > 0 else text


def _with_all_secret_fields_hidden(plain: object) -> object:
    plain = with_secret_fields_hidden(plain)
    if isinstance(plain, dict):
        return {name: _with_all_secret_fields_hidden(each) for name, each in plain.items()}
    if isinstance(plain, list):
        return [_with_all_secret_fields_hidden(each) for each in plain]
    return plain


def _input_and_output(case: Case) -> tuple[str, str | None]:
    """For a conversation: all up to the last reply, and that reply."""
    if not isinstance(case, ConversationalTestCase):
        return case.input, case.actual_output
    return as_dialogue((turn.role, turn.content) for turn in case.turns)
