"""Turns off the retries of DeepEval's model classes and their SDKs, and attaches an observer.

Each function returns attributes to set on a copy of the model. The user's own model is untouched.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

from deepeval.models import AmazonBedrockModel, GeminiModel, LiteLLMModel
from tenacity import retry_never

from deepeval_multirun.adapter import internals, is_deepevals
from deepeval_multirun.adapter.providers.observer import ObservedClient, RequestObserver

__tracebackhide__ = True

Overrides = dict[str, object]


def overrides_for_one_request(model: Any, method: str, observer: RequestObserver) -> Overrides:
    """Returns the attributes with which `method` sends one request, through `observer`."""
    if isinstance(model, AmazonBedrockModel):
        for_the_sdk = _for_bedrock(model, observer)
    elif isinstance(model, LiteLLMModel):
        for_the_sdk = _for_litellm(model, observer)
    elif isinstance(model, GeminiModel):
        for_the_sdk = _for_gemini(model) | _for_any_client(model, observer)
    else:
        for_the_sdk = _for_any_client(model, observer)
    return _for_deepevals_retries(model, method) | for_the_sdk


def _for_deepevals_retries(model: Any, method: str) -> Overrides:
    """DeepEval wraps its models' methods with tenacity, and a gateway keeps such a decorator."""
    overrides: Overrides = {}
    for name in (method, f"a_{method}"):  # Some synchronous methods only run their async twin.
        wrapped: Any = getattr(model, name, None)
        if is_deepevals(wrapped) and hasattr(wrapped, "retry_with"):
            overrides[name] = partial(wrapped.retry_with(retry=retry_never), model)
    if decorate := vars(model).get(internals.GATEWAY_RETRY):

        def decorate_without_retries(send: Any) -> Any:
            return decorate(send).retry_with(retry=retry_never)

        overrides[internals.GATEWAY_RETRY] = decorate_without_retries
    return overrides


def _for_any_client(model: Any, observer: RequestObserver) -> Overrides:
    """Most models get their SDK's client from `load_model`, once for each request."""
    load_client = model.load_model

    def load_model(*args: Any, **kwargs: Any) -> ObservedClient:
        client = load_client(*args, **kwargs)
        retries = getattr(client, "max_retries", 0)  # Above 0 under DEEPEVAL_SDK_RETRY_PROVIDERS.
        if isinstance(retries, int) and retries and hasattr(client, "with_options"):
            client = client.with_options(max_retries=0)
        return ObservedClient(client, observer)

    return {"load_model": load_model}


def _for_gemini(model: Any) -> Overrides:
    """Without retry options, Gemini's SDK sends again after a dropped connection."""
    types = import_module("google.genai.types")
    options = types.HttpOptions.model_validate(model.kwargs.get("http_options") or {})
    one_attempt = options.model_copy(update={"retry_options": types.HttpRetryOptions(attempts=1)})
    return {"kwargs": model.kwargs | {"http_options": one_attempt}}


def _for_bedrock(model: Any, observer: RequestObserver) -> Overrides:
    """DeepEval sets `max_attempts=1`, which botocore reads as one retry."""
    one_attempt = import_module("botocore.config").Config(retries={"total_max_attempts": 1})
    users_config = model.kwargs.get("config")
    config = users_config.merge(one_attempt) if users_config else one_attempt
    open_client = getattr(model, internals.BEDROCK_CLIENT)

    @asynccontextmanager
    async def open_observed_client() -> AsyncIterator[ObservedClient]:
        async with open_client() as client:
            yield ObservedClient(client, observer)

    return {
        "kwargs": model.kwargs | {"config": config},
        internals.BEDROCK_CLIENT: open_observed_client,
    }


def _for_litellm(model: Any, observer: RequestObserver) -> Overrides:
    """LiteLLM's own cache is turned off too, since it would answer five votes with one reply."""
    options = {"max_retries": 0, "num_retries": 0, "cache": {"no-cache": True, "no-store": True}}
    overrides: Overrides = {"generation_kwargs": model.generation_kwargs | options}
    if import_litellm := getattr(model, internals.LITELLM_MODULE, None):
        overrides[internals.LITELLM_MODULE] = lambda: ObservedClient(import_litellm(), observer)
    elif cost_of := getattr(model, internals.LITELLM_COST, None):
        # Where the model calls LiteLLM directly, we first see a reply when it is priced.
        overrides[internals.LITELLM_COST] = lambda reply: cost_of(observer.record_reply(reply))
    return overrides
