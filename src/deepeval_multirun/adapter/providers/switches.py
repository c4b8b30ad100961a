"""The attributes that turn off a model's retries, DeepEval's and its SDK's, and attach a watch."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

from deepeval.models import AmazonBedrockModel, GeminiModel, LiteLLMModel
from tenacity import retry_never

from deepeval_multirun.adapter import internals, is_deepevals
from deepeval_multirun.adapter.providers.watch import Watch, Watched

__tracebackhide__ = True


def for_one_try(model: Any, method: str, watch: Watch) -> dict[str, object]:
    if isinstance(model, AmazonBedrockModel):
        of_sdk = _bedrock(model, watch)
    elif isinstance(model, LiteLLMModel):
        of_sdk = _litellm(model, watch)
    elif isinstance(model, GeminiModel):
        of_sdk = _gemini(model) | _client(model, watch)
    else:
        of_sdk = _client(model, watch)
    return _deepeval(model, method) | of_sdk


def _deepeval(model: Any, method: str) -> dict[str, object]:
    changes: dict[str, object] = {}
    for name in (method, f"a_{method}"):  # Some only run their async twin.
        retried: Any = getattr(model, name, None)
        if is_deepevals(retried) and hasattr(retried, "retry_with"):
            changes[name] = partial(retried.retry_with(retry=retry_never), model)
    if retrying := vars(model).get(internals.GATEWAY_RETRY):
        changes[internals.GATEWAY_RETRY] = lambda send: retrying(send).retry_with(retry=retry_never)
    return changes


def _client(model: Any, watch: Watch) -> dict[str, object]:
    load = model.load_model

    def load_model(*args: Any, **kwargs: Any) -> Watched:
        client = load(*args, **kwargs)
        retries = getattr(client, "max_retries", 0)  # Above 0 under DEEPEVAL_SDK_RETRY_PROVIDERS.
        if isinstance(retries, int) and retries and hasattr(client, "with_options"):
            client = client.with_options(max_retries=0)
        return Watched(client, watch)

    return {"load_model": load_model}


def _gemini(model: Any) -> dict[str, object]:
    """Without retry options, the SDK sends again after a dropped connection."""
    types = import_module("google.genai.types")
    options = types.HttpOptions.model_validate(model.kwargs.get("http_options") or {})
    once = options.model_copy(update={"retry_options": types.HttpRetryOptions(attempts=1)})
    return {"kwargs": model.kwargs | {"http_options": once}}


def _bedrock(model: Any, watch: Watch) -> dict[str, object]:
    """DeepEval sets `max_attempts=1`, which botocore reads as one retry."""
    once = import_module("botocore.config").Config(retries={"total_max_attempts": 1})
    given, open_client = model.kwargs.get("config"), getattr(model, internals.BEDROCK_CLIENT)

    @asynccontextmanager
    async def watched() -> AsyncIterator[Watched]:
        async with open_client() as client:
            yield Watched(client, watch)

    config = given.merge(once) if given else once
    return {"kwargs": model.kwargs | {"config": config}, internals.BEDROCK_CLIENT: watched}


def _litellm(model: Any, watch: Watch) -> dict[str, object]:
    """Its cache is off too, or five votes would be one reply."""
    once = {"max_retries": 0, "num_retries": 0, "cache": {"no-cache": True, "no-store": True}}
    changes: dict[str, object] = {"generation_kwargs": model.generation_kwargs | once}
    if module := getattr(model, internals.LITELLM_MODULE, None):
        changes[internals.LITELLM_MODULE] = lambda: Watched(module(), watch)
    elif cost_of := getattr(model, internals.LITELLM_COST, None):
        changes[internals.LITELLM_COST] = lambda reply: cost_of(watch.received(reply))
    return changes
