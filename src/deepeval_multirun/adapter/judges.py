"""What the library knows about a judge model, and what a request to one consists of.

A `Judge` is made for each model that a metric holds and for each member of a panel. A stand-in
(`stand_in.py`) turns each call that a metric makes into a `Request`.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from deepeval.models import DeepEvalBaseLLM
from pydantic import SecretStr

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.internals import initialize_model, is_native_model
from deepeval_multirun.adapter.judge_key import JudgeKey
from deepeval_multirun.adapter.user_code import has_instance_dict
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import SECRET_OPTION, redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.settings import Settings

__tracebackhide__ = True

STAND_IN_ATTRIBUTE = "_multirun_stand_in"
"""The attribute by which a stand-in's model points back to its `StandIn`."""

_REQUEST_METHODS = (
    *("generate", "generate_with_schema", "generate_raw_response"),
    *("a_generate", "a_generate_with_schema", "a_generate_raw_response"),
    *("batch_generate", "generate_samples"),
)
_ENDPOINT_ATTRIBUTES = ("base_url", "deployment_name", "region", "location", "project")
# The SDKs read these environment variables by themselves, each time that a client is made.
_ENDPOINT_VARIABLE = re.compile(
    r"(OPENAI|ANTHROPIC|AZURE|GOOGLE|GEMINI|AWS|OLLAMA|LITELLM|OPENROUTER|DEEPSEEK|XAI)_"
    r"\w*(BASE_URL|API_BASE|ENDPOINT|HOST)"
)
_SECRET_SEARCH_DEPTH = 2


class Judge:
    """A judge model, with its name, its secrets and its identity."""

    def __init__(self, model: DeepEvalBaseLLM) -> None:
        # A metric that votes inside another vote may have been given that vote's stand-in.
        stand_in = vars(model).get(STAND_IN_ATTRIBUTE)
        self.model: DeepEvalBaseLLM = stand_in.real_model() if stand_in else model
        self.is_native = is_native_model(self.model)
        """Whether it is one of DeepEval's own models, which return `(reply, cost)`."""
        self.secrets = sorted(set(_find_secrets(vars(self.model))))
        """The keys and passwords that it holds, which must be hidden in all that we write."""
        self.request_methods = [
            name for name in _REQUEST_METHODS if _sends_a_request(self.model, name)
        ]
        """The names of the methods that a stand-in must intercept."""
        self._signatures: dict[str, inspect.Signature] = {}

    def signature(self, method: str) -> inspect.Signature:
        if method not in self._signatures:
            self._signatures[method] = inspect.signature(getattr(self.model, method))
        return self._signatures[method]

    @cached_property
    def name(self) -> str:
        return self._read_name()

    def _read_name(self) -> str:
        name = self.model.get_model_name() or type(self.model).__name__
        return redactor(self.secrets)(str(name))

    @cached_property
    def provider_account(self) -> str:
        """A fingerprint of its model, endpoint and credentials.

        Judges that share it would all be down, or all be rate-limited, at the same time.
        """
        endpoint_settings = [str(vars(self.model).get(name)) for name in _ENDPOINT_ATTRIBUTES]
        endpoint = (endpoint_settings, _endpoint_variables())
        return fingerprint(repr((type(self.model).__qualname__, self.name, endpoint, self.secrets)))

    @cached_property
    def identity(self) -> JudgeKey:
        """How the cache knows this judge. The judge is read when this is first used."""
        return JudgeKey(self.model, self._read_name, _endpoint_variables())

    @property
    def key(self) -> str | None:
        """A fingerprint of all that may change its replies, or None if it cannot be cached."""
        return self.identity.value


@dataclass(frozen=True)
class JudgeChanges:
    """The changes that a custom metric has made to its judge during one vote."""

    original: Judge
    """The judge as the user gave it, without the changes."""
    written: dict[str, object]
    """The attributes that the metric set or changed, with their new values."""
    deleted: list[str]


@dataclass(frozen=True)
class Request:
    """One call of a judge's method, as a metric made it."""

    judge: Judge
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    judge_changes: JudgeChanges | None = None
    """Set if the metric has changed its judge. `judge` is then a copy that has the changes."""

    @property
    def is_async(self) -> bool:
        return self.method.startswith("a_")

    @property
    def arguments(self) -> list[object]:
        return [*self.args, *self.kwargs.values()]


def panel_models(settings: Settings) -> list[DeepEvalBaseLLM]:
    """Returns the models of the `judges` setting. A name is read as a metric's `model=` would."""
    source = settings.as_given("judges")
    models = []
    for judge in settings.judges:
        if not isinstance(judge, DeepEvalBaseLLM | str) or not str(judge).strip():
            is_safe_to_show = isinstance(judge, type | str | int | float | None)
            shown = judge if is_safe_to_show else type(judge)
            raise replace(source, value=[shown]).refused(
                "give what a metric's model= takes: a model's name, or a DeepEvalBaseLLM instance"
            )
        try:
            model, _is_native = initialize_model(judge.strip() if isinstance(judge, str) else judge)
        except Exception as error:
            redact = redactor()
            problem = one_line(redact(str(error))).rstrip(".")
            raise replace(source, value=[judge]).refused(problem) from None
        if model is not None:
            models.append(model)
    return models


def _sends_a_request(model: DeepEvalBaseLLM, method_name: str) -> bool:
    """Returns whether calling this method of the model sends a request to its provider."""
    method = vars(model).get(method_name) or getattr(type(model), method_name, None)
    if method is None:
        return False
    # The base class's methods only raise, or call another method that is intercepted.
    if method is getattr(DeepEvalBaseLLM, method_name, None):
        return False
    # DeepEval's methods for raw responses raise at once if the model has no log-probabilities.
    if "raw" in method_name and is_deepevals(method):
        return model.supports_log_probs() is not False
    return True


def _find_secrets(
    attributes: Mapping[Any, object], depth_left: int = _SECRET_SEARCH_DEPTH
) -> Iterator[str]:
    """Yields the secrets in a judge's attributes, in its dicts, and in objects such as a client."""
    is_top_level = depth_left == _SECRET_SEARCH_DEPTH
    for name, value in attributes.items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str):
            if SECRET_OPTION.search(str(name)):
                yield value
        elif depth_left > 0 and isinstance(value, dict):
            yield from _find_secrets(value, depth_left - 1)
        elif is_top_level and has_instance_dict(value) and not callable(value):
            yield from _find_secrets(vars(value), depth_left=0)


def _endpoint_variables() -> list[tuple[str, str]]:
    return sorted((name, os.environ[name]) for name in os.environ if _ENDPOINT_VARIABLE.match(name))
