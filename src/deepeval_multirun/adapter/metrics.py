"""A user's metric: what it is, which judges it holds, and a copy of it for each vote."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from types import FunctionType, MethodType
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import Metric, Wrapper, internals, is_deepevals, leftovers, project
from deepeval_multirun.adapter.content import Content
from deepeval_multirun.adapter.copies import Copier
from deepeval_multirun.adapter.describe import Description
from deepeval_multirun.adapter.internals import NATIVE_FLAGS, RESULTS, is_native_model
from deepeval_multirun.adapter.judges import Reshaped
from deepeval_multirun.adapter.sense import family_of
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.secrets import SECRET_OPTION
from deepeval_multirun.core.stored_case import MEASURES

__tracebackhide__ = True

HOW_IT_RUNS = ("async_mode", "verbose_mode")
_NOT_ITS_SETUP = {*HOW_IT_RUNS, "threshold", "flaky", "model", "audio_model", "system_one_model"}
_UNNAMED = ("Base Metric", "Base Conversational Metric")
_SHOWN_ON_REQUEST = {"metadata", "tags"}
_RESULTS_BEFORE = "_multirun_results_before"


class UsersMetric:
    def __init__(self, metric: Metric) -> None:
        self.original = metric
        self.name = display_name(metric)
        self.threshold: float | None = getattr(metric, "threshold", None)
        self.flaky = bool(getattr(metric, "flaky", False))
        self._copier = Copier(metric)
        self.judges = self._copier.judges
        self._custom = [each for each in self._copier.metrics if not is_built_in(each)]
        self.built_in = not self._custom
        """All its code is DeepEval's, so we know what it reads of a reply."""
        bases = {cls for each in self._copier.metrics for cls in type(each).__mro__}
        self.families = {family_of(cls) for cls in bases if is_deepevals(cls)}
        """DeepEval's metrics that it is, or holds."""
        self._holds_a_wrapper = any(isinstance(each, Wrapper) for each in self._custom)
        explained = (
            self.built_in or self._holds_a_wrapper or not getattr(metric, "needs_judge", True)
        )
        self.may_ask_unseen = not explained or any(map(_is_another_model, self._copier.shared))
        """It may send requests that pass none of our stand-ins."""

    @cached_property
    def options(self) -> dict[str, object]:
        """What its user gave it, but for its threshold and its judge."""
        names = _parameters(type(self.original)) - _NOT_ITS_SETUP
        given = {name: vars(self.original).get(name) for name in names}
        left = leftovers.of(self.original)
        return {
            k: v
            for k, v in given.items()
            if not (isinstance(v, DeepEvalBaseLLM | None) or k in left)
        }

    @cached_property
    def setup(self) -> str:
        return Description(self.options, hiding=SECRET_OPTION).key(12)

    @cached_property
    def key(self) -> str | None:
        """A fingerprint of all of it but its judges. None if that cannot be told."""
        metric = self._copies(lambda judge: None)[id(self.original)]
        for name in (*RESULTS, _RESULTS_BEFORE, *HOW_IT_RUNS):
            vars(metric).pop(name, None)
        content = Content(metric)
        return None if content.doubt else content.key()

    @cached_property
    def extra_fields(self) -> set[str]:
        """What it is seen to read of a case beside the output, such as its timing."""
        shown = (getattr(each, "evaluation_params", None) or () for each in self._copier.metrics)
        names = {getattr(param, "value", param) for params in shown for param in params}
        own = (each for each in self._own_parts() if isinstance(each, FunctionType))
        return (names & _SHOWN_ON_REQUEST) | (MEASURES & set().union(*map(project.names_in, own)))

    def _own_parts(self) -> Iterator[object]:
        """The methods that its user wrote, and all but judges that its copies share."""
        yield from (each for each in self._copier.shared if not isinstance(each, DeepEvalBaseLLM))
        for metric in self._custom:
            classes = (cls for cls in type(metric).__mro__ if not is_deepevals(cls))
            methods = (pair for cls in classes for pair in project.methods_of(cls))
            yield from (method for name, method in methods if name != "__init__")

    @property
    def has_a_judge_out_of_reach(self) -> bool:
        """As far as its attributes, and the variables that its methods use, show."""
        if not self.may_ask_unseen:
            return self._holds_a_wrapper
        if not self.judges and _names_a_judge(self.original):
            return True
        used = [value for each in self._own_parts() for value in (each, *_used_by(each))]
        builds = not self.judges and any(map(_makes_a_judge, used))
        return builds or any(map(_is_or_holds_a_judge, used))

    def copy(self, stand_in: Callable[[DeepEvalBaseLLM], DeepEvalBaseLLM]) -> Metric:
        """A fresh copy, with each judge replaced by a stand-in, which may be of another model."""
        stand_ins = {id(judge): stand_in(judge) for judge in self.judges}

        def shaped_like(judge: DeepEvalBaseLLM) -> DeepEvalBaseLLM:
            given, native = stand_ins[id(judge)], is_native_model(judge)
            return given if is_native_model(given) == native else Reshaped(given, with_cost=native)

        copies = self._copies(shaped_like)
        for original in self._copier.metrics:
            for name, flag in NATIVE_FLAGS.items():
                given = stand_ins.get(id(vars(original).get(name)))
                if given is not None and flag in vars(original):  # It can read either shape.
                    vars(copies[id(original)]).update({name: given, flag: is_native_model(given)})
        metric: Metric = copies[id(self.original)]
        metric.error, metric.skipped = None, False
        return metric

    def _copies(self, stand_in: Callable[[DeepEvalBaseLLM], object]) -> dict[int, Any]:
        """As its user made it, in any process."""
        copies = self._copier.copy(stand_in)
        for original in self._copier.metrics:
            _forget_left_result(metric := copies[id(original)])
            vars(metric).update(dict.fromkeys(leftovers.of(metric)))
        for node in self._copier.nodes:
            internals.put_options_in_order(copies[id(node)])
        return copies


def about_to_leave_result(metric: Metric) -> None:
    """Notes how it stands, so that no later vote starts from an earlier case's score or cost."""
    before = {name: value for name, value in vars(metric).items() if name in RESULTS}
    vars(metric).setdefault(_RESULTS_BEFORE, before)


def _forget_left_result(metric: Metric) -> None:
    if (before := vars(metric).pop(_RESULTS_BEFORE, None)) is not None:
        for name in RESULTS:
            vars(metric).pop(name, None)
        vars(metric).update(before)


def checked_metric(metric: object) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type):
        raise Given("metric", metric).refused(
            f"give an instance, {metric.__name__}(...), not the class"
        )
    raise Given("metric", metric).refused("give a DeepEval BaseMetric or BaseConversationalMetric")


def display_name(metric: Metric) -> str:
    return str(type(metric).__name__ if metric.__name__ in _UNNAMED else metric.__name__)


def is_built_in(metric: Metric) -> bool:
    """DeepEval's RAGAS metrics hand the work to another library, and so count as custom."""
    return is_deepevals(type(metric)) and not type(metric).__module__.endswith(".ragas")


def _parameters(cls: Any) -> set[str]:
    constructors = (base.__init__ for base in cls.__mro__ if "__init__" in vars(base))
    return {name for each in constructors for name in inspect.signature(each).parameters}


def _used_by(function: object) -> Iterator[object]:
    if isinstance(function, partial):
        yield from (*function.args, *function.keywords.values(), *_used_by(function.func))
    elif isinstance(function, MethodType):
        yield function.__self__
    elif isinstance(function, FunctionType) and project.is_projects(function.__module__):
        yield from project.variables_of(function).values()


def _is_another_model(value: object) -> bool:
    """Such as an embedding model, or DeepEval's System One."""
    bases = () if isinstance(value, DeepEvalBaseLLM | type) else type(value).__mro__
    return any(cls.__module__.startswith("deepeval.models.") for cls in bases)


def _names_a_judge(metric: Metric) -> bool:
    on_its_class = isinstance(metric.model, str | DeepEvalBaseLLM)
    return bool(on_its_class or vars(metric).get("model") or metric.evaluation_model)


def _is_or_holds_a_judge(value: Any) -> bool:
    is_client = hasattr(type(value), "base_url") and hasattr(type(value), "auth_headers")
    holds = isinstance(value, Metric) and _names_a_judge(value)
    return is_client or holds or isinstance(value, DeepEvalBaseLLM) or _is_another_model(value)


def _makes_a_judge(value: object) -> bool:
    if not isinstance(value, type):
        return False
    takes_one = issubclass(value, Metric) and "model" in _parameters(value)
    return takes_one or issubclass(value, DeepEvalBaseLLM) or hasattr(value, "auth_headers")
