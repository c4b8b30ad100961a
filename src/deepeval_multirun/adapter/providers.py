"""Makes one call of a judge one request: a second try of its own would pass none of our limits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tenacity import retry_never

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.internals import GATEWAY_RETRY
from deepeval_multirun.adapter.replay import Request


def single_try(request: Request) -> Callable[[], Any]:
    model, name = request.judge.model, request.method
    method = getattr(model, name)
    if is_deepevals(method) and hasattr(method, "retry_with"):
        method = partial(method.retry_with(retry=retry_never), model)
    elif is_deepevals(method) and (retrying := vars(model).get(GATEWAY_RETRY)):
        model = shallow_copy(model)
        vars(model)[GATEWAY_RETRY] = lambda send: retrying(send).retry_with(retry=retry_never)
        method = getattr(model, name)
    return partial(method, *request.args, **request.kwargs)
