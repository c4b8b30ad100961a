"""Holds the undocumented names and behaviour of DeepEval's that this library relies on.

When a new release of DeepEval breaks something, look here first.
"""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Literal
from weakref import WeakKeyDictionary

from deepeval.config.settings import get_settings
from deepeval.metrics import BaseMetric, GEval, utils
from deepeval.metrics.utils import initialize_model
from deepeval.test_case import llm_test_case
from deepeval.test_run import global_test_run_manager
from deepeval.test_run.cache import global_test_run_cache_manager
from deepeval.tracing.context import current_trace_context
from deepeval.utils import (
    get_is_running_deepeval,
    set_should_use_cache,
    should_skip_on_missing_params,
    should_use_cache,
)
from pydantic import BaseModel, create_model

from deepeval_multirun.adapter import Case, is_deepevals

__all__ = [
    "get_is_running_deepeval",
    "initialize_model",
    "set_should_use_cache",
    "should_skip_on_missing_params",
    "should_use_cache",
]

# Metrics

RESULT_ATTRIBUTES = (
    *("score", "score_breakdown", "reason", "success", "error", "skipped", "verbose_logs"),
    *("evaluation_cost", "input_tokens", "output_tokens"),
)
"""The attributes that measuring, or DeepEval's runner, sets on a metric."""
CACHE_COMPARED_ATTRIBUTE = "assessment_questions"
"""One of the attributes that DeepEval's own cache compares to tell whether a metric has changed."""
NATIVE_MODEL_FLAGS = {"model": "using_native_model", "_audio_model": "_using_native_audio_model"}
"""Each attribute in which a metric keeps a judge, and the flag that says whether it is native."""
DAG_NODE_OPTIONS = "_verdict_options"
"""The attribute in which a DAG's non-binary node keeps its options, in the order of a set."""
UNJUDGEABLE_EXPECTATIONS_PREFIX = "Unable to evaluate expectations"
"""The start of DeepEval's error for a case that lacks the evidence for an expectation."""


def quiet_keywords(method: Callable[..., object]) -> dict[str, bool]:
    """Returns the keywords by which DeepEval's runner keeps a metric's `measure` quiet.

    They differ between releases, so only those that the method accepts are returned.
    """
    return _quiet_keywords_of(getattr(method, "__func__", method))


@lru_cache(maxsize=256)
def _quiet_keywords_of(function: Callable[..., object]) -> dict[str, bool]:
    parameters = inspect.signature(function).parameters
    takes_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    keywords = {}
    for name in ("_show_indicator", "_in_component"):
        if takes_kwargs or name in parameters:
            keywords[name] = False
    # `**kwargs` is not enough for this one: it may pass it on to a release that does not take it.
    if "_log_metric_to_confident" in parameters:
        keywords["_log_metric_to_confident"] = False
    return keywords


def fields_shown_to_judge(metric: Any) -> tuple[str, ...] | None:
    """Returns the fields of a case that one of DeepEval's metrics shows its judge.

    Returns None if that is not known, as for a metric of conversations or of traces.
    """
    if isinstance(metric, GEval):
        params = metric.evaluation_params
    else:
        params = getattr(metric, "_required_params", None)
    if not isinstance(params, list) or not isinstance(metric, BaseMetric) or metric.requires_trace:
        return None
    return tuple(param.value for param in params) or None


def fix_order_of_options(dag_node: Any) -> None:
    """Orders a node's options as its children are, so its prompt is the same in every process."""
    options = tuple(child.verdict for child in dag_node.children)
    vars(dag_node)[DAG_NODE_OPTIONS] = list(options)
    vars(dag_node)["_verdict_schema"] = _schema_for_choice(options)


@lru_cache(maxsize=256)
def _schema_for_choice(options: tuple[str, ...]) -> type[BaseModel]:
    verdict: Any = Literal[options]
    return create_model("NonBinaryJudgementVerdict", verdict=(verdict, ...), reason=(str, ...))


def expectations_metric(expectations: object, conversational: bool) -> Any:
    """Returns the metric that DeepEval adds to a case's metrics to judge its expectations.

    The metric takes its judge from `expectations`, and nothing else.
    """
    name = "_ConversationExpectations" if conversational else "_SingleTurnExpectations"
    return getattr(import_module("deepeval.evaluate.expectations"), name)(expectations)


# Models

PRICE_TABLE = "model_data"
"""The attribute in which a model keeps its prices and abilities, from a table that all share."""
TOKEN_COST_METHOD = "calculate_cost"
"""The method by which most of DeepEval's models price the input and output tokens."""
GATEWAY_RETRY = "_retry"
"""The attribute in which the models of OpenRouter, Portkey and LiteLLM keep DeepEval's retries."""
BEDROCK_CLIENT = "_get_client"
"""The async context manager that gives each of Bedrock's requests its client."""
LITELLM_MODULE = "_litellm"
"""The method that gives LiteLLM's model its SDK, in newer releases."""
LITELLM_COST = "_response_cost"
"""A method of LiteLLM's model that is called with each reply."""
NO_LOG_PROBS_ERROR = "LogProbsUnsupportedError"
"""The error of newer releases for a model without log-probabilities. It has a cause if it took a
request to find that out."""

_is_native_by_class: WeakKeyDictionary[type, bool] = WeakKeyDictionary()


def is_native_model(model: Any) -> bool:
    """Returns whether DeepEval takes a model for one of its own, which return `(reply, cost)`."""
    cls = type(model)
    if cls not in _is_native_by_class:
        _is_native_by_class[cls] = utils.is_native_model(model)
    return _is_native_by_class[cls]


def is_model_of_any_kind(value: object) -> bool:
    """Returns whether a value is a judge, an embedding model or another of DeepEval's models."""
    return any(cls.__module__.startswith("deepeval.models.") for cls in type(value).__mro__)


def model_settings(model: Any) -> dict[str, Any]:
    """Returns a model's attributes, without its prices or a client that DeepEval made for it."""
    settings = dict(vars(model))
    settings.pop(PRICE_TABLE, None)
    cls = type(model)
    has_deepevals_methods = all(map(is_deepevals, (cls.load_model, cls.generate, cls.a_generate)))
    # Unless `model` holds a name, it holds the client that `load_model` made from the settings.
    if has_deepevals_methods and not isinstance(settings.get("model"), str):
        settings.pop("model", None)
    return settings


def private_model_settings(model: Any) -> dict[str, Any]:
    """Returns what Anthropic's and Gemini's models send with each request, but keep private."""
    names = ("_max_tokens", "_thinking", "_temperature_configured")
    return {name: value for name, value in vars(model).items() if name in names}


# Test cases and their traces

UNEXPORTED_CASE_PARTS = {"Expectations": "deepeval.dataset.expectations"}
"""The parts of a test case that `deepeval.test_case` does not export, and their modules."""

_SPAN_FIELDS = (
    *("name", "description", "input", "output", "error", "tools_called"),
    *("context", "retrieval_context", "expected_output", "expected_tools"),
)


def private_attributes(case: Case) -> dict[str, Any]:
    """Returns the case's own dict of private attributes. Two cases are equal only if these are."""
    return case.__pydantic_private__ or {}


def trace_of(case: Case) -> object:
    return getattr(case, "_trace_dict", None)


def spans_of(case: Case) -> list[object] | None:
    """Returns what the spans of a case's trace hold, without the ids and times of this run."""
    judged_span = getattr(case, "_trace_span", None)

    def contents_in_order(spans: list[Any]) -> list[object]:
        return [content_of(span) for span in sorted(spans, key=lambda span: span.start_time)]

    def content_of(span: Any) -> object:
        fields = {name: getattr(span, name, None) for name in _SPAN_FIELDS}
        content = {name: value for name, value in fields.items() if value is not None}
        content["kind"] = type(span).__name__
        content["is_judged"] = judged_span is not None and span.uuid == judged_span.uuid
        content["children"] = contents_in_order(span.children)
        return content

    root_spans = getattr(case, "_trace_root_spans", None)
    return contents_in_order(root_spans) if root_spans else None


def span_metrics() -> Iterator[object]:
    """Yields the metrics that are attached to the running test's trace and to its spans."""
    trace = current_trace_context.get()
    if not trace:
        return
    yield from trace.metrics or ()
    spans = list(trace.root_spans)
    while spans:
        span = spans.pop()
        spans += span.children
        yield from span.metrics or ()


# Pictures and other media
#
# In a text, DeepEval writes a picture or a PDF as a placeholder with a random id, and keeps the
# object under that id in a registry.

_PLACEHOLDER_START = "[DEEPEVAL:"
_PLACEHOLDER = re.compile(r"(?<=\[DEEPEVAL:)(IMAGE|PDF):(\w+)")


def replace_media_ids(text: str, name_for: Callable[[str], str]) -> str:
    """Replaces the random id in each placeholder with `name_for` of its content or its URL."""
    if _PLACEHOLDER_START not in text:
        return text

    def replacement(match: re.Match[str]) -> str:
        kind, media_id = match.groups()
        media = llm_test_case._MLLM_IMAGE_REGISTRY.get(media_id)
        if not media:
            return match[0]
        return f"{kind}:{name_for(str(media.dataBase64 or media.url))}"

    return _PLACEHOLDER.sub(replacement, text)


def without_media_ids(dumped: Any) -> Any:
    """Removes the random id of each picture and each piece of audio from a dumped case."""
    if type(dumped) is list:
        return [without_media_ids(item) for item in dumped]
    if type(dumped) is not dict:
        return dumped
    fields = {name: without_media_ids(value) for name, value in dumped.items()}
    if "dataBase64" in fields:
        fields.pop("_id", None)
    return fields


def pictures_in(text: str) -> dict[str, str]:
    """Returns the path or URL of each picture in a text, by its id. One in memory has ""."""
    if _PLACEHOLDER_START not in text:
        return {}
    registry = llm_test_case._MLLM_IMAGE_REGISTRY
    ids = [media_id for _kind, media_id in _PLACEHOLDER.findall(text)]
    return {media_id: registry[media_id].url or "" for media_id in ids if media_id in registry}


def restore_picture(picture_id: str, url: str) -> bool:
    """Registers a stored picture under its old id. Returns False if the picture has gone."""
    if picture_id not in llm_test_case._MLLM_IMAGE_REGISTRY:
        with suppress(ValueError, OSError):
            llm_test_case.MLLMImage(url=url, _id=picture_id)  # Making it registers it.
    return picture_id in llm_test_case._MLLM_IMAGE_REGISTRY


# DeepEval's runner, which is the code behind `assert_test` and `evaluate`

EVALUATE_MODULE: Any = import_module("deepeval.evaluate.evaluate")
EXECUTORS = ("execute_test_cases", "a_execute_test_cases")
"""The two functions in `EVALUATE_MODULE` that its `assert_test` and `evaluate` both call."""
FROM_ASSERT_TEST = "_is_assert_test"
"""The parameter by which the `EXECUTORS` are told that `assert_test` called them."""
EXECUTE_MODULE: Any = import_module("deepeval.evaluate.execute")
ITERATORS = ("execute_agentic_test_cases_from_loop", "a_execute_agentic_test_cases_from_loop")
"""The generators in `EXECUTE_MODULE` behind `dataset.evals_iterator`."""
RESULT_FACTORY = "create_test_result"
"""The function that the runner's modules call once they have judged a case."""

_TIMEOUT_GETTERS = ("get_per_task_timeout_seconds", "get_gather_timeout")
_A_WEEK_IN_SECONDS = 7 * 24 * 3600.0


def runner_modules_with(name: str) -> list[ModuleType]:
    """Returns the modules of DeepEval's runner that have defined or imported this name."""
    return [
        module
        for module_name, module in list(sys.modules.items())
        if module_name.startswith(EXECUTE_MODULE.__name__) and hasattr(module, name)
    ]


def check_results(api_test_case: Any, result: Any) -> Iterator[Any]:
    """Yields the result of each metric, classifier and metric on a span, for one judged case."""
    yield from api_test_case.metrics_data or ()
    yield from getattr(result, "classifications", None) or ()
    trace = getattr(api_test_case, "trace", None)
    for kind in ("base", "agent", "llm", "retriever", "tool"):
        for span in getattr(trace, f"{kind}_spans", None) or ():
            yield from span.metrics_data or ()


def cached_logs(case: Any) -> list[str]:
    """Returns the `verbose_logs` of each metric that DeepEval's own cache holds for this case."""
    hyperparameters = getattr(global_test_run_manager.get_test_run(), "hyperparameters", None)
    cached_case = global_test_run_cache_manager.get_cached_test_case(case, hyperparameters)
    if not cached_case:
        return []
    all_logs = [entry.metric_data.verbose_logs for entry in cached_case.cached_metrics_data]
    return [logs for logs in all_logs if logs]


@contextmanager
def temporary_test_run() -> Iterator[None]:
    """Keeps what is judged inside the block out of DeepEval's own table of results and cache."""
    managers = (global_test_run_manager, global_test_run_cache_manager)
    saved_states = [dict(vars(manager)) for manager in managers]
    with TemporaryDirectory(prefix="multirun-") as folder:
        _redirect_saving(f"{folder}/test_run.json")
        global_test_run_manager.create_test_run()
        global_test_run_cache_manager.temp_cache_file_name = f"{folder}/cache.json"
        global_test_run_cache_manager.temp_cached_test_run = None
        try:
            yield
        finally:
            for manager, state in zip(managers, saved_states, strict=True):
                vars(manager).clear()
                vars(manager).update(state)


def _redirect_saving(private_path: str) -> None:
    """Makes DeepEval keep the running test run in another file than the one it shows at the end.

    Setting the path is not enough, because `log_hyperparameters` names the usual file itself.
    """
    manager = global_test_run_manager
    usual_path = manager.temp_file_path
    save = manager.save_test_run

    def save_test_run(path: str, *args: Any, **kwargs: Any) -> None:
        # Not `private_path`, because DeepEval goes back to the usual file when it resets.
        save(manager.temp_file_path if path == usual_path else path, *args, **kwargs)

    vars(manager).update(temp_file_path=private_path, save_test_run=save_test_run)


def deadline() -> float | None:
    """Returns the seconds that DeepEval allows for one case, or None if its timeouts are off."""
    settings = get_settings()
    if settings.DEEPEVAL_DISABLE_TIMEOUTS:
        return None
    return settings.DEEPEVAL_PER_TASK_TIMEOUT_SECONDS


@contextmanager
def runners_deadline_lifted() -> Iterator[None]:
    """Lifts the deadline for a case, but only where DeepEval's runner reads it.

    The setting itself is not changed, so each request keeps its timeout.
    """
    originals = {
        (module, name): getattr(module, name)
        for name in _TIMEOUT_GETTERS
        for module in runner_modules_with(name)
    }
    for module, name in originals:
        setattr(module, name, lambda: _A_WEEK_IN_SECONDS)
    try:
        yield
    finally:
        for (module, name), getter in originals.items():
            setattr(module, name, getter)
