"""Makes the record of a case or a golden before any vote: its identity, and its text for reports.

A record has three fingerprints. Baselines, results and labels store them, so none may change:

    case           the input alone, which finds the case again in a later run
    variant        the context and the expected results, which show whether the case was edited
    fingerprint    the output, with all else that a judge may be shown
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import Any

from deepeval.dataset import Golden
from deepeval.test_case import ConversationalTestCase, LLMTestCase
from pydantic import TypeAdapter

from deepeval_multirun.adapter import AnyGolden, Case, internals
from deepeval_multirun.adapter.cache_description import CacheDescription
from deepeval_multirun.adapter.case_codec import FIELD_LIMIT, to_stored
from deepeval_multirun.adapter.frozen_description import frozen_text
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import with_secret_fields_hidden
from deepeval_multirun.core.stored_case import FIELDS_NOT_FINGERPRINTED, as_dialogue
from deepeval_multirun.records import Record

__tracebackhide__ = True

_OUTPUT_DIGITS = 16
_VARIANT_DIGITS = 12
_VARIANT_FIELDS = {
    "context",
    "expected_output",
    "expected_tools",
    "expected_outcome",
    "user_description",
}
"""The fields beside the input that come from the dataset, and not from the application."""
_ANY_VALUE: TypeAdapter[Any] = TypeAdapter(Any)


def blank_record(
    id: str, case: Case, redact: Callable[[str], str], extra_fields: Set[str] = frozenset()
) -> Record:
    """Returns the record of a case before any vote.

    `extra_fields` are those that a metric reads though they are usually no part of the output, such
    as a timing. They count in the output's fingerprint.
    """
    dumped = _dump(case)
    output_fields = _output_fields(case, dumped, extra_fields)
    fallback_texts = {
        name: partial(as_report_text, value, redact) for name, value in output_fields.items()
    }
    stored = to_stored(case, redact, extra_fields & FIELDS_NOT_FINGERPRINTED, fallback_texts)
    input_text, output_text = _input_and_output(case)
    return replace(
        _identity_record(id, case, dumped, redact),
        fingerprint=fingerprint(frozen_text(output_fields), _OUTPUT_DIGITS),
        advisory=bool(getattr(case, "flaky", False)),
        input=redact(input_text),
        output=redact(output_text) if output_text else output_text,
        shown=stored.shown(),
        test_case=stored,
    )


def golden_record(id: str, golden: AnyGolden, redact: Callable[[str], str]) -> Record:
    """Returns the record of a golden, before the application has made any output for it."""
    record = _identity_record(id, golden, _dump(golden, only=_VARIANT_FIELDS), redact)
    input_text = golden.input if isinstance(golden, Golden) else golden.scenario
    return replace(record, input=redact(input_text))


def _identity_record(
    id: str, case: Case | AnyGolden, dumped: Mapping[str, Any], redact: Callable[[str], str]
) -> Record:
    """Returns a record with only the fields that a golden and a case made from it both have."""
    return Record(
        id=id,
        kind="votes",
        named=id == case.name,
        case=input_fingerprint(case),
        variant=_variant_fingerprint(dumped),
        tags=tags_of(case, redact),
    )


def input_fingerprint(case: Case | AnyGolden) -> str:
    """Returns a fingerprint of the input alone, since the output differs from run to run.

    A conversation's input is its scenario or, if it has none, what the user said.
    """
    if isinstance(case, LLMTestCase | Golden):
        input_text = case.input
    else:
        user_turns = [turn.content for turn in case.turns or () if turn.role == "user"]
        input_text = case.scenario or "\n".join(user_turns)
    return fingerprint(internals.replace_media_ids(str(input_text), fingerprint))


def output_fingerprint(case: Case, extra_fields: Set[str]) -> str:
    """Returns the fingerprint of the output, as `blank_record` would store it."""
    output_fields = _output_fields(case, _dump(case), extra_fields)
    return fingerprint(frozen_text(output_fields), _OUTPUT_DIGITS)


def whole_case_key(case: Case) -> str:
    """Returns a cache key for all that a metric's code could read of a case, such as timings.

    A case that cannot be read in full gets a random key, which never matches a stored one.
    """
    fields = _dump(case) | _excluded_fields(case)
    description = CacheDescription([fields, internals.trace_of(case), internals.spans_of(case)])
    return description.key or uuid.uuid4().hex


def tags_of(case: Case | AnyGolden, redact: Callable[[str], str]) -> tuple[str, ...]:
    """Returns the tags without blanks or repeats. A golden keeps its tags in its metadata."""
    tags = case.tags if isinstance(case, Case) else (case.additional_metadata or {}).get("tags")
    if isinstance(tags, Set):
        tags = sorted(tags, key=str)
    elif not isinstance(tags, list | tuple):
        tags = [tags]
    texts = [redact(str(tag).strip()) for tag in tags if tag is not None]
    return tuple(dict.fromkeys(text for text in texts if text))


def _variant_fingerprint(dumped: Mapping[str, Any]) -> str | None:
    """Returns None for a case that has none of the `_VARIANT_FIELDS`."""
    fields = {name: value for name, value in dumped.items() if name in _VARIANT_FIELDS and value}
    if not fields:
        return None
    return fingerprint(frozen_text(_normalized(fields)), _VARIANT_DIGITS)


def _output_fields(case: Case, dumped: dict[str, Any], extra_fields: Set[str]) -> dict[str, Any]:
    """Returns the fields that count in the output's fingerprint."""
    fields = dumped | _excluded_fields(case)
    fields["trace"] = internals.trace_of(case)
    fields["spans"] = internals.spans_of(case)
    return _normalized(fields, left_out=FIELDS_NOT_FINGERPRINTED - extra_fields)


def _dump(case: Case | AnyGolden, only: set[str] | None = None) -> dict[str, Any]:
    """Dumps the fields that differ from their defaults.

    A field that a later DeepEval adds has its default, and so changes no fingerprint.
    """
    dumped = case.model_dump(include=only, exclude_defaults=True, warnings=False)
    fields: dict[str, Any] = internals.without_media_ids(dumped)
    return fields


def _excluded_fields(case: Case) -> dict[str, Any]:
    """Dumps the fields that `model_dump` excludes though metrics read them, such as audio."""
    fields = {}
    for name, field in type(case).model_fields.items():
        if field.exclude and getattr(case, name) != field.default:
            dumped = _ANY_VALUE.dump_python(getattr(case, name), warnings=False)
            fields[name] = internals.without_media_ids(dumped)
    return fields


def _normalized(fields: Mapping[str, Any], left_out: Set[str] = frozenset()) -> dict[str, Any]:
    """Drops the fields of a case, a turn or a tool call that are None or are `left_out`."""
    kept = {
        name: value for name, value in fields.items() if value is not None and name not in left_out
    }
    if kept.get("type") == "FUNCTION":  # A tool call's default, which DeepEval always writes out.
        del kept["type"]
    if "turns" in kept:
        kept["turns"] = [_normalized(turn, left_out) for turn in kept["turns"]]
    for name in ("tools_called", "expected_tools"):
        if name in kept:  # A tool call keeps every field, even one with a name that is left out.
            kept[name] = [_normalized(tool_call) for tool_call in kept[name]]
    return kept


def _input_and_output(case: Case) -> tuple[str, str | None]:
    """A conversation's output is its last reply, and its input is all that came before."""
    if isinstance(case, ConversationalTestCase):
        return as_dialogue((turn.role, turn.content) for turn in case.turns)
    return case.input, case.actual_output


def as_report_text(value: object, redact: Callable[[str], str]) -> str:
    """Returns any value as text for a report, with secrets hidden, and cut at `FIELD_LIMIT`."""
    if isinstance(value, str):
        text = value
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        text = "\n\n".join(value)
    else:
        data = _hide_secret_fields(json.loads(frozen_text(value)))
        text = json.dumps(data, ensure_ascii=False, indent=1)
    text = redact(text)  # Before the cut, which could leave half of a key that no pattern matches.
    excess = len(text) - FIELD_LIMIT
    if excess > 0:
        return f"{text[:FIELD_LIMIT]}... ({excess:,} more characters)"
    return text


def _hide_secret_fields(data: object) -> object:
    """Applies `with_secret_fields_hidden` at every level of some JSON data."""
    data = with_secret_fields_hidden(data)
    if isinstance(data, dict):
        return {name: _hide_secret_fields(value) for name, value in data.items()}
    if isinstance(data, list):
        return [_hide_secret_fields(item) for item in data]
    return data
