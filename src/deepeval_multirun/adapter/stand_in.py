"""What a vote's metric holds in place of its judge.

The user's own judge answers, and keeps its own state, until the metric changes the stand-in. From
then on a copy with those changes answers, so they reach neither another vote nor the user's object.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.judge_data import Copies, Snapshot, attributes, copied, put
from deepeval_multirun.adapter.judges import STAND_IN, Judge, Request, SetUp
from deepeval_multirun.engine.concurrency import without_a_loop

__tracebackhide__ = True

Ask = Callable[[Request], Coroutine[Any, Any, Any]]


class StandIn:
    """For DeepEval's own metrics, which never change a judge."""

    def __init__(self, judge: Judge, ask: Ask) -> None:
        self._judge, self._ask = judge, ask
        self._ours: dict[str, object] = {name: self._method(name) for name in judge.methods}
        self._ours[STAND_IN] = self
        self.model = shallow_copy(judge.model)
        """What the metric is given."""
        vars(self.model).update(self._ours)

    def behind(self) -> DeepEvalBaseLLM:
        """The model that would answer now."""
        return self._judge.model

    def _method(self, name: str) -> Callable[..., Any]:
        if name.startswith("a_"):
            return partial(self._call, name)
        return lambda *args, **kwargs: without_a_loop(self._call(name, *args, **kwargs))

    async def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return await self._ask(Request(self._judge, method, args, kwargs))


class ChangeableStandIn(StandIn):
    """For a user's metric. It has its own copy of the judge's data, and sees what is written."""

    def __init__(self, judge: Judge, ask: Ask, like: ChangeableStandIn | None = None) -> None:
        """It starts with the changes that the stand-in `like` has had."""
        super().__init__(judge, ask)
        source = like.behind() if like else judge.model
        self._written: set[str] = set(like._written) if like else set()
        self._lock = threading.Lock()
        self._judge_as_shown = Snapshot(judge.model)
        self.model = _copy_of(source, attributes(source))
        self._covered = {k: v for k, v in vars(self.model).items() if k in self._ours}
        """The judge's own attributes that ours have taken the place of."""
        # `copy.copy` would leave a second model whose requests are still this one's.
        self._ours["__reduce_ex__"] = lambda protocol: (self._another, ())
        vars(self.model).update(self._ours)
        self._snapshot = Snapshot(self.model)

    def behind(self) -> DeepEvalBaseLLM:
        return self._answering(None)

    def _another(self) -> DeepEvalBaseLLM:
        return ChangeableStandIn(self._judge, self._ask, like=self).model

    async def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        model = self._answering(method)
        if model is self._judge.model:
            request, before = Request(self._judge, method, args, kwargs), self._judge_as_shown
        else:
            request = Request(Judge(model), method, args, kwargs, self._set_up(model))
            before = Snapshot(model)
        try:
            return await self._ask(request)
        finally:
            self._show_the_metric(model, before.take_changes())

    def _answering(self, method: str | None) -> DeepEvalBaseLLM:
        """The user's judge, or else a copy of the stand-in as it is at this moment."""
        with self._lock:
            self._written |= self._snapshot.take_changes()
            if not self._written:
                return self._judge.model
            held = attributes(self.model)
        # If the metric has wrapped the method that is called, its wrapper has run already.
        ours = {name for name, each in self._ours.items() if held.get(name) is each} | {method}
        theirs = {name: value for name, value in held.items() if name not in ours}
        return _copy_of(self.model, self._covered | theirs)

    def _set_up(self, model: DeepEvalBaseLLM) -> SetUp:
        held, names = attributes(model), sorted(self._written)
        written = {name: held[name] for name in names if name in held}
        return SetUp(self._judge, written, deleted=[name for name in names if name not in held])

    def _show_the_metric(self, answered: DeepEvalBaseLLM, changed: set[str]) -> None:
        """What a judge notes on itself in a call, such as its last usage, a metric may read."""
        with self._lock:
            by_the_metric = self._snapshot.take_changes()
            self._written |= by_the_metric
            held, copies = attributes(answered), {id(answered): self.model}
            for name in changed - by_the_metric - self._ours.keys():
                if name in held:
                    put(self.model, name, copied(held[name], copies))
                else:
                    vars(self.model).pop(name, None)
            self._snapshot = Snapshot(self.model)


def _copy_of(model: DeepEvalBaseLLM, held: Mapping[str, object]) -> DeepEvalBaseLLM:
    """Of the same class, with copies of `held` as its attributes."""
    twin = shallow_copy(model)
    vars(twin).clear()
    copies: Copies = {id(model): twin}
    for name, value in held.items():
        put(twin, name, copied(value, copies))
    return twin
