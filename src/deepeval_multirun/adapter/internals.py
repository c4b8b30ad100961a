"""Every name of DeepEval's that we rely on and that it does not document."""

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

RUNNER: Any = import_module("deepeval.evaluate.evaluate")
EXECUTORS = ("execute_test_cases", "a_execute_test_cases")
"""The functions in `RUNNER` that its `assert_test` and `evaluate` both call."""
EXECUTE: Any = import_module("deepeval.evaluate.execute")
ITERATORS = ("execute_agentic_test_cases_from_loop", "a_execute_agentic_test_cases_from_loop")
"""The generators in `EXECUTE` behind `dataset.evals_iterator`."""
FROM_ASSERT_TEST = "_is_assert_test"
MAKES_RESULT = "create_test_result"
"""The function that the modules of `EXECUTE` call once they have judged a case."""

RESULTS = (
    *("score", "score_breakdown", "reason", "success", "error", "skipped", "verbose_logs"),
    *("evaluation_cost", "input_tokens", "output_tokens"),
)
"""What a metric, or DeepEval's runner, leaves on it."""
CACHED_FIELD = "assessment_questions"
"""One of those by which DeepEval's own cache tells whether a metric has changed."""
NATIVE_FLAGS = {"model": "using_native_model", "_audio_model": "_using_native_audio_model"}
"""Where a metric keeps a judge, and the flag that says whether its replies come with a cost."""
PRICES = "model_data"
"""Where a model keeps its prices and abilities, from a table that all share."""
COST_OF_TOKENS = "calculate_cost"
"""The method by which most of DeepEval's models price the tokens in and out."""
NODE_OPTIONS = "_verdict_options"
"""Where a DAG's non-binary node keeps its options, in the order of a set."""
GATEWAY_RETRY = "_retry"
"""OpenRouter, Portkey and LiteLLM keep DeepEval's retries on the instance, under this name."""
BEDROCK_CLIENT = "_get_client"
"""The async context manager that gives each of Bedrock's requests its client."""
LITELLM_MODULE, LITELLM_COST = "_litellm", "_response_cost"
"""The method that gives LiteLLM's model its SDK in newer releases, and one that sees each reply."""
CANNOT_TELL = "Unable to evaluate expectations"
"""Opens its error for a case that lacks the evidence for an expectation."""
NO_LOG_PROBS = "LogProbsUnsupportedError"
"""Newer releases raise it; with a cause, if it took a request to find out."""

HOMES = {"Expectations": "deepeval.dataset.expectations"}
"""The parts of a test case that `deepeval.test_case` does not export, and their modules."""

_SPAN_CONTENT = (
    *("name", "description", "input", "output", "error", "tools_called"),
    *("context", "retrieval_context", "expected_output", "expected_tools"),
)
_MEDIA = re.compile(r"(?<=\[DEEPEVAL:)(IMAGE|PDF):(\w+)")
_native: WeakKeyDictionary[type, bool] = WeakKeyDictionary()
_A_WEEK = 7 * 24 * 3600.0


def quiet_switches(method: Callable[..., object]) -> dict[str, bool]:
    """What DeepEval passes to `measure`, as far as the method takes it. It differs by version."""
    return _switches(getattr(method, "__func__", method))


@lru_cache(maxsize=256)
def _switches(function: Callable[..., object]) -> dict[str, bool]:
    parameters = inspect.signature(function).parameters
    forwards = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    anyway = {"_show_indicator": forwards, "_in_component": forwards}
    names = (*anyway, "_log_metric_to_confident")
    return {name: False for name in names if anyway.get(name) or name in parameters}


def is_native_model(model: Any) -> bool:
    """Whether its replies come with their cost."""
    if type(model) not in _native:
        _native[type(model)] = utils.is_native_model(model)
    return _native[type(model)]


def settings_of(model: Any) -> dict[str, Any]:
    """Its attributes, without its prices, or a client that DeepEval makes from the others."""
    methods = (type(model).load_model, type(model).generate, type(model).a_generate)
    made = all(map(is_deepevals, methods)) and not isinstance(vars(model).get("model"), str)
    return {k: v for k, v in vars(model).items() if k != PRICES and not (made and k == "model")}


def private_settings(model: Any) -> dict[str, Any]:
    """What Anthropic's and Gemini's models send with each request, but keep under private names."""
    names = ("_max_tokens", "_thinking", "_temperature_configured")
    return {name: value for name, value in vars(model).items() if name in names}


def trace_of(case: Case) -> object:
    return getattr(case, "_trace_dict", None)


def spans_of(case: Case) -> list[object] | None:
    """What the spans of its trace hold, without the ids and times that differ in every run."""
    judged = getattr(case, "_trace_span", None)

    def in_order(spans: list[Any]) -> list[object]:
        return [content(span) for span in sorted(spans, key=lambda span: span.start_time)]

    def content(span: Any) -> object:
        fields = {name: getattr(span, name, None) for name in _SPAN_CONTENT}
        return {name: value for name, value in fields.items() if value is not None} | {
            "kind": type(span).__name__,
            "is_judged": judged is not None and span.uuid == judged.uuid,
            "children": in_order(span.children),
        }

    return in_order(getattr(case, "_trace_root_spans", None) or []) or None


def with_media_named(text: str, name: Callable[[str], str]) -> str:
    """An image's placeholder holds a random id. This puts `name(its content)` there."""

    def named(found: re.Match[str]) -> str:
        media = llm_test_case._MLLM_IMAGE_REGISTRY.get(found[2])
        return f"{found[1]}:{name(str(media.dataBase64 or media.url))}" if media else found[0]

    return _MEDIA.sub(named, text) if "[DEEPEVAL:" in text else text


def private_attributes(case: Case) -> dict[str, Any]:
    """The case's own dict of them. Two cases are equal only if these are."""
    return case.__pydantic_private__ or {}


def pictures_in(text: str) -> dict[str, str]:
    """The path or address of each picture in a text, by its id. It is "" for one in memory."""
    ids = (id for _, id in _MEDIA.findall(text)) if "[DEEPEVAL:" in text else ()
    known = llm_test_case._MLLM_IMAGE_REGISTRY
    return {id: known[id].url or "" for id in ids if id in known}


def open_picture(id: str, url: str) -> bool:
    """Makes a placeholder with this id stand for its picture again. False if that has gone."""
    if id not in llm_test_case._MLLM_IMAGE_REGISTRY:
        with suppress(ValueError, OSError):
            llm_test_case.MLLMImage(url=url, _id=id)
    return id in llm_test_case._MLLM_IMAGE_REGISTRY


def without_media_ids(dumped: Any) -> Any:
    """Each image and each piece of audio has a random one."""
    if type(dumped) is dict:
        media = "dataBase64" in dumped
        return {k: without_media_ids(v) for k, v in dumped.items() if not (media and k == "_id")}
    return list(map(without_media_ids, dumped)) if type(dumped) is list else dumped


def fields_given(metric: Any) -> tuple[str, ...] | None:
    """Those of a case that one of DeepEval's single-turn metrics shows its judge, if it says."""
    params = (
        metric.evaluation_params
        if isinstance(metric, GEval)
        else getattr(metric, "_required_params", None)
    )
    if not (isinstance(params, list) and isinstance(metric, BaseMetric)) or metric.requires_trace:
        return None
    return tuple(each.value for each in params) or None


def put_options_in_order(node: Any) -> None:
    """That of its children, so that its prompt and its schema are the same in every process."""
    options = tuple(child.verdict for child in node.children)
    vars(node).update({NODE_OPTIONS: list(options), "_verdict_schema": _choice_of(options)})


@lru_cache(maxsize=256)
def _choice_of(options: tuple[str, ...]) -> type[BaseModel]:
    verdict: Any = Literal[options]
    return create_model("NonBinaryJudgementVerdict", verdict=(verdict, ...), reason=(str, ...))


def expectations_metric(expectations: object, conversational: bool) -> Any:
    """What DeepEval adds to a case's metrics. It takes its judge from these, and no more."""
    name = "_ConversationExpectations" if conversational else "_SingleTurnExpectations"
    return getattr(import_module("deepeval.evaluate.expectations"), name)(expectations)


def span_metrics() -> Iterator[object]:
    """The metrics that the running test's trace holds by itself."""
    trace = current_trace_context.get()
    yield from (trace and trace.metrics) or ()
    spans = list(trace.root_spans) if trace else []
    while spans:
        spans += (span := spans.pop()).children
        yield from span.metrics or ()


def checks_in(api_test_case: Any, result: Any) -> Iterator[Any]:
    """What each metric, classifier and metric on a span made of a case that DeepEval has judged."""
    yield from api_test_case.metrics_data or ()
    yield from getattr(result, "classifications", None) or ()
    trace = getattr(api_test_case, "trace", None)
    for kind in ("base", "agent", "llm", "retriever", "tool"):
        for span in getattr(trace, f"{kind}_spans", None) or ():
            yield from span.metrics_data or ()


def modules_with(name: str) -> list[ModuleType]:
    """The modules of DeepEval's runner that have defined or imported this name."""
    modules = list(sys.modules.items())
    return [m for path, m in modules if path.startswith(EXECUTE.__name__) and hasattr(m, name)]


def cached_logs(case: Any) -> list[str]:
    """The `verbose_logs` of each metric that DeepEval's own cache holds for this case."""
    hyperparameters = getattr(global_test_run_manager.get_test_run(), "hyperparameters", None)
    cached = global_test_run_cache_manager.get_cached_test_case(case, hyperparameters)
    entries = cached.cached_metrics_data if cached else []
    return [logs for entry in entries if (logs := entry.metric_data.verbose_logs)]


@contextmanager
def test_run_set_aside() -> Iterator[None]:
    """What is judged inside goes to a table and a cache of DeepEval's that are thrown away."""
    managers = (global_test_run_manager, global_test_run_cache_manager)
    kept = [dict(vars(manager)) for manager in managers]
    with TemporaryDirectory(prefix="multirun-") as folder:
        global_test_run_manager.temp_file_path = f"{folder}/test_run.json"
        global_test_run_manager.create_test_run()
        global_test_run_cache_manager.temp_cache_file_name = f"{folder}/cache.json"
        global_test_run_cache_manager.temp_cached_test_run = None
        try:
            yield
        finally:
            for manager, attributes in zip(managers, kept, strict=True):
                vars(manager).update(attributes)


def deadline() -> float | None:
    """The seconds that DeepEval gives a case."""
    settings = get_settings()
    disabled = settings.DEEPEVAL_DISABLE_TIMEOUTS
    return None if disabled else settings.DEEPEVAL_PER_TASK_TIMEOUT_SECONDS


@contextmanager
def runners_deadline_lifted() -> Iterator[None]:
    """Only where the runner reads it. The setting itself, and each request's timeout, stay."""
    readers = [
        (module, name, getattr(module, name))
        for name in ("get_per_task_timeout_seconds", "get_gather_timeout")
        for module in modules_with(name)
    ]
    for module, name, _ in readers:
        setattr(module, name, lambda: _A_WEEK)
    try:
        yield
    finally:
        for module, name, reader in readers:
            setattr(module, name, reader)
