"""Stand-ins: what a vote's copy of a metric holds in place of its judge.

A stand-in's `model` is a copy of the judge, of the same class, so the metric cannot tell the two
apart. Its methods such as `generate` are replaced. They hand each call to the vote as a `Request`,
and the vote answers from the cache or asks the real judge.

A custom metric may change its judge, for example to set a system prompt. Until it does, the user's
own judge answers and keeps its own state. From then on a copy with those changes answers, so the
changes reach neither another vote nor the user's object.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.judge_state import (
    ChangeTracker,
    all_attributes,
    copy_judge,
    copy_plain_data,
    set_directly,
)
from deepeval_multirun.adapter.judges import STAND_IN_ATTRIBUTE, Judge, JudgeChanges, Request
from deepeval_multirun.engine.concurrency import run_without_loop

__tracebackhide__ = True

RequestHandler = Callable[[Request], Coroutine[Any, Any, Any]]
"""Takes a request, and returns what the judge's method would return."""


class StandIn:
    """The stand-in for DeepEval's own metrics, which never change their judge."""

    def __init__(self, judge: Judge, handle_request: RequestHandler) -> None:
        self._judge = judge
        self._handle_request = handle_request
        self._overrides: dict[str, object] = {
            name: self._method(name) for name in judge.request_methods
        }
        """The attributes that we put on `model`."""
        self._overrides[STAND_IN_ATTRIBUTE] = self
        self.model = shallow_copy(judge.model)
        """The object that the metric is given as its judge."""
        vars(self.model).update(self._overrides)

    def real_model(self) -> DeepEvalBaseLLM:
        """Returns the model that would answer a request made at this moment."""
        return self._judge.model

    def _method(self, name: str) -> Callable[..., Any]:
        """Returns the replacement for the judge's method of this name."""
        if name.startswith("a_"):
            return partial(self._call, name)
        return lambda *args, **kwargs: run_without_loop(self._call(name, *args, **kwargs))

    async def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return await self._handle_request(Request(self._judge, method, args, kwargs))


class ChangeableStandIn(StandIn):
    """The stand-in for a custom metric, which may change its judge or read the judge's state.

    Its `model` has its own copy of the judge's plain data. Changes travel both ways. What the
    metric writes on `model` is given to the judge that answers, and what that judge writes on
    itself during a call is copied back to `model`.
    """

    def __init__(
        self,
        judge: Judge,
        handle_request: RequestHandler,
        copied_from: ChangeableStandIn | None = None,
    ) -> None:
        """Starts with the changes that have been made to `copied_from`, if that is given."""
        super().__init__(judge, handle_request)
        source = copied_from.real_model() if copied_from else judge.model
        self._changed_by_metric: set[str] = set()
        """The names of the attributes that the metric has set, changed or deleted so far."""
        if copied_from:
            self._changed_by_metric.update(copied_from._changed_by_metric)
        self._lock = threading.Lock()
        self._judge_tracker = ChangeTracker(judge.model)

        self.model = copy_judge(source, all_attributes(source))
        self._overridden = {
            name: value for name, value in vars(self.model).items() if name in self._overrides
        }
        """The judge's own instance attributes that our overrides hide."""
        # If the metric copies its judge, the copy must be a new stand-in. An ordinary copy would
        # send its requests through this one, without the changes that were made to the copy.
        self._overrides["__reduce_ex__"] = lambda protocol: (self._copy_model, ())
        vars(self.model).update(self._overrides)
        self._model_tracker = ChangeTracker(self.model)

    def real_model(self) -> DeepEvalBaseLLM:
        return self._model_to_ask(called_method=None)

    def _copy_model(self) -> DeepEvalBaseLLM:
        return ChangeableStandIn(self._judge, self._handle_request, copied_from=self).model

    async def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        model = self._model_to_ask(method)
        if model is self._judge.model:
            request = Request(self._judge, method, args, kwargs)
            tracker = self._judge_tracker
        else:
            request = Request(Judge(model), method, args, kwargs, self._changes_in(model))
            tracker = ChangeTracker(model)
        try:
            return await self._handle_request(request)
        finally:
            self._copy_back(model, changed_by_judge=tracker.take_changes())

    def _model_to_ask(self, called_method: str | None) -> DeepEvalBaseLLM:
        """Returns the user's judge or, if the metric has changed it, a copy with the changes."""
        with self._lock:
            self._changed_by_metric |= self._model_tracker.take_changes()
            if not self._changed_by_metric:
                return self._judge.model
            current = all_attributes(self.model)
        attributes = dict(self._overridden)
        for name, value in current.items():
            is_our_override = name in self._overrides and value is self._overrides[name]
            # If the metric has wrapped the called method, its wrapper has run already.
            if not is_our_override and name != called_method:
                attributes[name] = value
        return copy_judge(self.model, attributes)

    def _changes_in(self, changed_model: DeepEvalBaseLLM) -> JudgeChanges:
        attributes = all_attributes(changed_model)
        names = sorted(self._changed_by_metric)
        return JudgeChanges(
            original=self._judge,
            written={name: attributes[name] for name in names if name in attributes},
            deleted=[name for name in names if name not in attributes],
        )

    def _copy_back(self, asked_model: DeepEvalBaseLLM, changed_by_judge: set[str]) -> None:
        """Lets the metric read what the judge noted on itself in a call, such as its last usage.

        An attribute that the metric changed during the same call keeps the metric's value.
        """
        with self._lock:
            changed_meanwhile = self._model_tracker.take_changes()
            self._changed_by_metric |= changed_meanwhile
            attributes = all_attributes(asked_model)
            copies = {id(asked_model): self.model}
            for name in changed_by_judge - changed_meanwhile - self._overrides.keys():
                if name in attributes:
                    set_directly(self.model, name, copy_plain_data(attributes[name], copies))
                else:
                    vars(self.model).pop(name, None)
            # A new tracker, so that these writes are not taken for the metric's.
            self._model_tracker = ChangeTracker(self.model)


class ReplyShapeAdapter(DeepEvalBaseLLM):
    """Makes a panel member reply in the same shape as the judge that it replaces.

    DeepEval's own models return `(reply, cost)`, and others return the reply alone. A custom metric
    expects the shape of the judge that it was written for. All else is passed on to the stand-in.
    """

    def __init__(self, stand_in: DeepEvalBaseLLM, *, with_cost: bool) -> None:
        vars(self).update(_stand_in=stand_in, _with_cost=with_cost)
        vars(self)[STAND_IN_ATTRIBUTE] = vars(stand_in)[STAND_IN_ATTRIBUTE]

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._stand_in, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._stand_in, name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stand_in, name)

    def load_model(self, *args: Any, **kwargs: Any) -> Any:
        return self._stand_in.load_model(*args, **kwargs)

    def get_model_name(self, *args: Any, **kwargs: Any) -> Any:
        return self._stand_in.get_model_name()

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        return self._reshaped(self._stand_in.generate(*args, **kwargs))

    async def a_generate(self, *args: Any, **kwargs: Any) -> Any:
        return self._reshaped(await self._stand_in.a_generate(*args, **kwargs))

    def _reshaped(self, reply: Any) -> Any:
        return (reply, 0.0) if self._with_cost else reply[0]
