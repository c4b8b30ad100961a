"""Makes one call of a judge send one request, whichever provider is behind it.

DeepEval's model classes and the providers' SDKs retry by themselves, where no budget or rate limit
of ours would see it. `no_retries` turns that off, `observer` watches what is still sent, and
`sdk_replies` reads what comes back.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.copies import changed_attributes, shallow_copy
from deepeval_multirun.adapter.internals import NO_LOG_PROBS_ERROR
from deepeval_multirun.adapter.judges import Request
from deepeval_multirun.adapter.providers.no_retries import overrides_for_one_request
from deepeval_multirun.adapter.providers.observer import RequestObserver, SkipFallback
from deepeval_multirun.engine.concurrency import run_without_loop
from deepeval_multirun.engine.faults import direct_cause

__tracebackhide__ = True


async def call_without_retries(
    request: Request, admit: Callable[[], Coroutine[Any, Any, None]], sdk_outcomes: list[object]
) -> Any:
    """Calls the judge once, and returns its reply.

    The model may still fall back to another request, such as the same prompt without its schema.
    That one first waits for `admit`. The SDK's reply or error for each request that is seen to go
    out is appended to `sdk_outcomes`.
    """
    if request.is_async:
        with _judge_method(request, RequestObserver(admit, sdk_outcomes)) as method:
            return await method(*request.args, **request.kwargs)
    observer = RequestObserver(lambda: run_without_loop(admit()), sdk_outcomes)
    with _judge_method(request, observer) as method:
        return method(*request.args, **request.kwargs)


def was_not_sent(error: Exception) -> bool:
    """Says whether the model, or LiteLLM, refused a call without asking the provider."""
    error_name = type(error.__cause__ or error).__name__
    is_unsupported = error_name in (NO_LOG_PROBS_ERROR, "UnsupportedParamsError")
    return is_unsupported or isinstance(error, NotImplementedError)


@contextmanager
def _judge_method(request: Request, observer: RequestObserver) -> Iterator[Callable[..., Any]]:
    """Yields the method to call: a user's own as it is, or DeepEval's on a copy with no retries."""
    model = request.judge.model
    method = getattr(model, request.method)
    if not is_deepevals(method):
        yield method
        return
    copy = shallow_copy(model)
    vars(copy).update(overrides_for_one_request(copy, request.method, observer))
    attributes_before = dict(vars(copy))
    try:
        yield getattr(copy, request.method)
    except SkipFallback as carrier:
        raise carrier.fault from direct_cause(carrier.fault)
    finally:
        # Keep what the copy has learned, such as that its provider takes no schema.
        vars(model).update(changed_attributes(copy, attributes_before))
