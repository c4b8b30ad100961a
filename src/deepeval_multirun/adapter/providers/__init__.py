"""Makes one call of a judge one request: a second try of its own would pass none of our limits."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.internals import NO_LOG_PROBS
from deepeval_multirun.adapter.judges import Request
from deepeval_multirun.adapter.providers.switches import for_one_try
from deepeval_multirun.adapter.providers.watch import Escape, Watch
from deepeval_multirun.engine.concurrency import without_a_loop
from deepeval_multirun.engine.faults import cause_of

__tracebackhide__ = True


async def single_try(
    request: Request, admit: Callable[[], Coroutine[Any, Any, None]], outcomes: list[object]
) -> Any:
    """`admit` is asked before a fallback, such as the same prompt without its schema.

    `outcomes` gets the SDK's reply or error for each request that is seen to go out.
    """
    watch = Watch(admit if request.is_async else lambda: without_a_loop(admit()), outcomes)
    with _method(request, watch) as method:
        reply = method(*request.args, **request.kwargs)
        return await reply if request.is_async else reply


def was_not_sent(error: Exception) -> bool:
    """The model, or LiteLLM, knew without asking that this could not be done."""
    knew = type(error.__cause__ or error).__name__ in (NO_LOG_PROBS, "UnsupportedParamsError")
    return knew or isinstance(error, NotImplementedError)


@contextmanager
def _method(request: Request, watch: Watch) -> Iterator[Callable[..., Any]]:
    """A user's own method is left as it is. DeepEval's runs on a copy of the model."""
    model = request.judge.model
    if not is_deepevals(method := getattr(model, request.method)):
        yield method
        return
    twin = shallow_copy(model)
    vars(twin).update(for_one_try(twin, request.method, watch))
    before = dict(vars(twin))
    try:
        yield getattr(twin, request.method)
    except Escape as escape:
        raise escape.fault from cause_of(escape.fault)
    finally:  # What the model learned, such as that its provider takes no schema.
        vars(model).update({k: v for k, v in vars(twin).items() if before.get(k, twin) is not v})
