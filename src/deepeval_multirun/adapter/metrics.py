"""Inspects a user's metric: what it is, which judges it holds, and what it reads of a case.

It also makes the copy of the metric that each vote runs, with a stand-in in each judge's place.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from types import FunctionType, MethodType
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import Metric, VotingWrapperBase, internals, is_deepevals, user_code
from deepeval_multirun.adapter.cache_description import CacheDescription
from deepeval_multirun.adapter.copies import Copier, CopiesById
from deepeval_multirun.adapter.frozen_description import frozen_text
from deepeval_multirun.adapter.generated_options import generated_option_names
from deepeval_multirun.adapter.internals import (
    RESULT_ATTRIBUTES,
    is_model_of_any_kind,
    is_native_model,
)
from deepeval_multirun.adapter.reply_validator import family_of
from deepeval_multirun.adapter.stand_in import ReplyShapeAdapter
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import SECRET_OPTION
from deepeval_multirun.core.stored_case import USAGE_FIELDS

__tracebackhide__ = True

EXECUTION_OPTIONS = ("async_mode", "verbose_mode")
"""The options that change how a metric runs, but not what it decides."""

_NOT_IN_SETUP = {
    *EXECUTION_OPTIONS,
    "threshold",
    "flaky",
    "model",
    "audio_model",
    "system_one_model",
}
_BASE_CLASS_NAMES = ("Base Metric", "Base Conversational Metric")
_FIELDS_SHOWN_ON_REQUEST = {"metadata", "tags"}
"""The fields of a case that a judge sees only if they are among the `evaluation_params`."""
_ORIGINAL_RESULTS = "_multirun_results_before"
"""The attribute in which a metric keeps the results that it had before we wrote ours on it."""


class UsersMetric:
    """A metric as its user gave it, with what can be learned about it without running it."""

    def __init__(self, metric: Metric) -> None:
        self.original = metric
        self.name = _display_name(metric)
        self.threshold: float | None = getattr(metric, "threshold", None)
        self.flaky = bool(getattr(metric, "flaky", False))
        self._copier = Copier(metric)
        self.judges = self._copier.judges
        """The judge models that it holds, at any depth."""

        all_metrics = self._copier.metrics
        self._custom_metrics = [inner for inner in all_metrics if not _is_built_in(inner)]
        self._holds_a_wrapper = any(
            isinstance(inner, VotingWrapperBase) for inner in self._custom_metrics
        )
        self.is_built_in = not self._custom_metrics
        """Whether all of its code is DeepEval's, so that we know what it reads of a reply."""
        classes = {cls for inner in all_metrics for cls in type(inner).__mro__}
        self.families = {family_of(cls) for cls in classes if is_deepevals(cls)}
        """The kinds of DeepEval's metrics that it is or holds, such as "faithfulness"."""

        requests_are_known = (
            self.is_built_in or self._holds_a_wrapper or not getattr(metric, "needs_judge", True)
        )
        holds_another_model = any(map(_is_non_judge_model, self._copier.shared))
        self.may_bypass_stand_ins = holds_another_model or not requests_are_known
        """Whether it may send requests that pass through none of our stand-ins."""

    @cached_property
    def options(self) -> dict[str, object]:
        """The constructor's arguments that say what to judge: not its threshold or its judge."""
        attributes = vars(self.original)
        generated = generated_option_names(self.original)
        options = {}
        for name in _constructor_parameters(type(self.original)) - _NOT_IN_SETUP:
            value = attributes.get(name)
            if not isinstance(value, DeepEvalBaseLLM | None) and name not in generated:
                options[name] = value
        return options

    @cached_property
    def setup(self) -> str:
        """The fingerprint of its options that baselines, results and labels store."""
        return fingerprint(frozen_text(self.options, hidden_names=SECRET_OPTION), 12)

    @cached_property
    def deepeval_cache_key(self) -> str | None:
        """Its key in DeepEval's own cache, which covers all of it but its judges.

        It is None if the metric holds something that cannot be read.
        """
        metric: Metric = self._fresh_copies(replace_judge=lambda judge: None)[id(self.original)]
        for name in (*RESULT_ATTRIBUTES, _ORIGINAL_RESULTS, *EXECUTION_OPTIONS):
            vars(metric).pop(name, None)
        return CacheDescription(metric).key

    @cached_property
    def extra_fields(self) -> set[str]:
        """The fields of a case that are usually no part of the output, but that this metric reads.

        They are found in its `evaluation_params`, and by name in the user's own functions.
        """
        shown_to_judge = set()
        for metric in self._copier.metrics:
            for param in getattr(metric, "evaluation_params", None) or ():
                shown_to_judge.add(getattr(param, "value", param))
        named_in_code: set[str] = set()
        for value in self._methods_and_shared_objects():
            if isinstance(value, FunctionType):
                named_in_code |= user_code.names_in(value)
        return (shown_to_judge & _FIELDS_SHOWN_ON_REQUEST) | (named_in_code & USAGE_FIELDS)

    @property
    def has_irreplaceable_judge(self) -> bool:
        """Whether it seems to use a judge that a panel's members could not replace.

        This looks only at its attributes, and at the variables that its methods use.
        """
        if not self.may_bypass_stand_ins:
            return self._holds_a_wrapper
        if not self.judges and _declares_a_judge(self.original):
            return True
        reachable = []
        for value in self._methods_and_shared_objects():
            reachable += [value, *_values_used_by(value)]
        if not self.judges and any(map(_is_class_that_makes_a_judge, reachable)):
            return True
        return any(map(_is_or_holds_a_model, reachable))

    def _methods_and_shared_objects(self) -> Iterator[object]:
        """Yields what its copies share, except judges, and the methods that its user wrote."""
        for value in self._copier.shared:
            if not isinstance(value, DeepEvalBaseLLM):
                yield value
        for metric in self._custom_metrics:
            users_classes = [cls for cls in type(metric).__mro__ if not is_deepevals(cls)]
            for cls in users_classes:
                for name, method in user_code.methods_of(cls):
                    if name != "__init__":
                        yield method

    def copy(self, stand_in_for: Callable[[DeepEvalBaseLLM], DeepEvalBaseLLM]) -> Metric:
        """Returns a fresh copy for one vote, with each judge replaced by its stand-in.

        The stand-in may be that of a panel member, whose replies may have another shape.
        """
        stand_ins = {id(judge): stand_in_for(judge) for judge in self.judges}
        copies = self._fresh_copies(lambda judge: _replying_like(judge, stand_ins[id(judge)]))
        # A metric with one of DeepEval's flags can read either shape, and so needs no adapter.
        for original in self._copier.metrics:
            for attribute, flag in internals.NATIVE_MODEL_FLAGS.items():
                stand_in = stand_ins.get(id(vars(original).get(attribute)))
                if stand_in is not None and flag in vars(original):
                    duplicate: Metric = copies[id(original)]
                    vars(duplicate)[attribute] = stand_in
                    vars(duplicate)[flag] = is_native_model(stand_in)
        metric: Metric = copies[id(self.original)]
        metric.error = None
        metric.skipped = False
        return metric

    def _fresh_copies(self, replace_judge: Callable[[DeepEvalBaseLLM], object]) -> CopiesById:
        """Copies the metric as its user made it, without anything that earlier use left on it."""
        copies = self._copier.copy(replace_judge)
        for original in self._copier.metrics:
            metric: Metric = copies[id(original)]
            _restore_original_results(metric)
            for name in generated_option_names(metric):
                vars(metric)[name] = None
        for node in self._copier.dag_nodes:
            internals.fix_order_of_options(copies[id(node)])
        return copies


def save_original_results(metric: Metric) -> None:
    """Saves a metric's results before we write ours on it for the first time.

    Later votes start from the saved ones, and not from an earlier case's score or cost.
    """
    results = {name: value for name, value in vars(metric).items() if name in RESULT_ATTRIBUTES}
    vars(metric).setdefault(_ORIGINAL_RESULTS, results)


def _restore_original_results(metric: Metric) -> None:
    original_results = vars(metric).pop(_ORIGINAL_RESULTS, None)
    if original_results is not None:
        for name in RESULT_ATTRIBUTES:
            vars(metric).pop(name, None)
        vars(metric).update(original_results)


def checked_metric(metric: object) -> Metric:
    """Returns the argument if it is a DeepEval metric, and raises ConfigError otherwise."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type):
        raise UserValue("metric", metric).refused(
            f"give an instance, {metric.__name__}(...), not the class"
        )
    raise UserValue("metric", metric).refused(
        "give a DeepEval BaseMetric or BaseConversationalMetric"
    )


def _display_name(metric: Metric) -> str:
    has_own_name = metric.__name__ not in _BASE_CLASS_NAMES
    return str(metric.__name__ if has_own_name else type(metric).__name__)


def _is_built_in(metric: Metric) -> bool:
    """DeepEval's RAGAS metrics hand the work to another library, and so count as custom."""
    return is_deepevals(type(metric)) and not type(metric).__module__.endswith(".ragas")


def _replying_like(judge: DeepEvalBaseLLM, stand_in: DeepEvalBaseLLM) -> DeepEvalBaseLLM:
    """Returns the stand-in, adapted if its replies have another shape than the judge's."""
    with_cost = is_native_model(judge)
    if is_native_model(stand_in) == with_cost:
        return stand_in
    return ReplyShapeAdapter(stand_in, with_cost=with_cost)


def _constructor_parameters(cls: Any) -> set[str]:
    """Returns the names of the parameters of a class's constructor, and of its bases' too."""
    names: set[str] = set()
    for base in cls.__mro__:
        if "__init__" in vars(base):
            names.update(inspect.signature(base.__init__).parameters)
    return names


def _values_used_by(function: object) -> Iterator[object]:
    """Yields a partial's arguments, a bound method's object, or a user's function's variables."""
    if isinstance(function, partial):
        yield from function.args
        yield from function.keywords.values()
        yield from _values_used_by(function.func)
    elif isinstance(function, MethodType):
        yield function.__self__
    elif isinstance(function, FunctionType) and user_code.is_users_module(function.__module__):
        yield from user_code.variables_used_by(function).values()


def _is_non_judge_model(value: object) -> bool:
    """Returns whether it is a model that gets no stand-in: an embedding model or a System One."""
    return not isinstance(value, DeepEvalBaseLLM | type) and is_model_of_any_kind(value)


def _declares_a_judge(metric: Metric) -> bool:
    """Returns whether a metric's `model` or `evaluation_model` says that it has a judge."""
    if isinstance(metric.model, str | DeepEvalBaseLLM):  # This also finds one on its class.
        return True
    return bool(vars(metric).get("model") or metric.evaluation_model)


def _is_or_holds_a_model(value: object) -> bool:
    is_sdk_client = hasattr(type(value), "base_url") and hasattr(type(value), "auth_headers")
    is_metric_with_judge = isinstance(value, Metric) and _declares_a_judge(value)
    is_model = isinstance(value, DeepEvalBaseLLM) or _is_non_judge_model(value)
    return is_sdk_client or is_metric_with_judge or is_model


def _is_class_that_makes_a_judge(value: object) -> bool:
    """Returns whether it is the class of a judge, of an SDK's client, or of a metric with one."""
    if not isinstance(value, type):
        return False
    if issubclass(value, Metric) and "model" in _constructor_parameters(value):
        return True
    return issubclass(value, DeepEvalBaseLLM) or hasattr(value, "auth_headers")
