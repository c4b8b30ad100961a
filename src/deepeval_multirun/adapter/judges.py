"""A judge model: its name, its secrets and its identity; and the models of a panel."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from deepeval.models import DeepEvalBaseLLM
from pydantic import SecretStr

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.internals import initialize_model, is_native_model
from deepeval_multirun.adapter.judge_key import JudgeKey
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import SECRET_OPTION, redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.settings import Settings

__tracebackhide__ = True

STAND_IN = "_multirun_stand_in"
"""The attribute in which the model that a vote's metric holds keeps its `StandIn`."""

_METHODS = (
    *("generate", "generate_with_schema", "generate_raw_response"),
    *("a_generate", "a_generate_with_schema", "a_generate_raw_response"),
    *("batch_generate", "generate_samples"),
)
_PLACES = ("base_url", "deployment_name", "region", "location", "project")
# The SDKs read these by themselves, each time that a client is made.
_ENDPOINT_VARIABLE = re.compile(
    r"(OPENAI|ANTHROPIC|AZURE|GOOGLE|GEMINI|AWS|OLLAMA|LITELLM|OPENROUTER|DEEPSEEK|XAI)_"
    r"\w*(BASE_URL|API_BASE|ENDPOINT|HOST)"
)


class Judge:
    def __init__(self, model: DeepEvalBaseLLM) -> None:
        """A metric inside a vote may be given that vote's stand-in; this is the model behind it."""
        stand_in = vars(model).get(STAND_IN)
        self.model: DeepEvalBaseLLM = stand_in.behind() if stand_in else model
        self.native = is_native_model(self.model)
        """Its replies come with their cost."""
        self.secrets = sorted(set(_secrets(vars(self.model))))
        self.methods = [name for name in _METHODS if _sends_a_request(self.model, name)]
        model = self.model
        self.signature = cache(lambda method: inspect.signature(getattr(model, method)))

    @cached_property
    def name(self) -> str:
        return self._name_now()

    def _name_now(self) -> str:
        given = self.model.get_model_name() or type(self.model).__name__
        return redactor(self.secrets)(str(given))

    @cached_property
    def account(self) -> str:
        """Judges that share this would all be down, or all be asked to wait, together."""
        where = [str(vars(self.model).get(name)) for name in _PLACES], _endpoints()
        return fingerprint(repr((type(self.model).__qualname__, self.name, where, self.secrets)))

    @cached_property
    def known_by(self) -> JudgeKey:
        return JudgeKey(self.model, self._name_now, _endpoints())

    @property
    def key(self) -> str | None:
        """A fingerprint of all that may change its replies. None in any doubt."""
        return self.known_by.value


@dataclass(frozen=True)
class SetUp:
    """What a metric has made of a judge."""

    given: Judge
    """As its user gave it."""
    written: dict[str, object]
    deleted: list[str]


@dataclass(frozen=True)
class Request:
    judge: Judge
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    set_up: SetUp | None = None
    """If the metric has changed its judge. `judge` is then a copy that has the changes."""

    @property
    def is_async(self) -> bool:
        return self.method.startswith("a_")

    @property
    def arguments(self) -> list[object]:
        return [*self.args, *self.kwargs.values()]


class Reshaped(DeepEvalBaseLLM):
    """A panel's judge, for a custom metric that unpacks replies as its own judge gave them."""

    def __init__(self, stand_in: DeepEvalBaseLLM, *, with_cost: bool) -> None:
        vars(self).update(_stand_in=stand_in, _with_cost=with_cost)
        vars(self)[STAND_IN] = vars(stand_in)[STAND_IN]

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


def panel_models(settings: Settings) -> list[DeepEvalBaseLLM]:
    """Each name becomes the model that a metric's `model=` would make of it."""
    source, models = settings.source("judges"), []
    for given in settings.judges:
        if not isinstance(given, DeepEvalBaseLLM | str) or not str(given).strip():
            shown = given if isinstance(given, type | str | int | float | None) else type(given)
            raise replace(source, value=[shown]).refused(
                "give what a metric's model= takes: a model's name, or a DeepEvalBaseLLM instance"
            )
        try:
            models.append(initialize_model(given.strip() if isinstance(given, str) else given)[0])
        except Exception as error:
            problem = one_line(redactor()(str(error))).rstrip(".")
            raise replace(source, value=[given]).refused(problem) from None
    return [model for model in models if model is not None]


def _sends_a_request(model: DeepEvalBaseLLM, name: str) -> bool:
    """The base class's methods only raise, or call another that is counted."""
    method = vars(model).get(name) or getattr(type(model), name, None)
    if method is None or method is getattr(DeepEvalBaseLLM, name, None):
        return False
    refuses = "raw" in name and is_deepevals(method) and model.supports_log_probs() is False
    return not refuses


def _secrets(attributes: Mapping[Any, object], depth: int = 2) -> Iterator[str]:
    for name, value in attributes.items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str):
            yield from [value] if SECRET_OPTION.search(str(name)) else []
        elif depth and isinstance(value, dict):
            yield from _secrets(value, depth - 1)
        elif depth == 2 and type(value).__dictoffset__ and not callable(value):
            yield from _secrets(vars(value), 0)  # A client.


def _endpoints() -> list[tuple[str, str]]:
    return sorted((name, os.environ[name]) for name in os.environ if _ENDPOINT_VARIABLE.match(name))
