"""Observes what one of DeepEval's models sends through its SDK during one call."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deepeval_multirun.adapter.providers.sdk_replies import raise_for_body
from deepeval_multirun.engine.faults import is_from_provider, may_be_about_a_parameter

__tracebackhide__ = True

_METHODS_THAT_SEND = (
    "chat.completions.create",  # OpenAI
    "chat.completions.parse",
    "beta.chat.completions.parse",
    "messages.create",  # Anthropic
    "models.generate_content",  # Gemini
    "aio.models.generate_content",
    "converse",  # Bedrock
    "completion",  # LiteLLM
    "acompletion",
)


class SkipFallback(BaseException):
    """Carries a provider's fault past the `except Exception` in DeepEval's gateway models.

    That handler takes any error to mean that schemas are not supported. It prints the error, which
    may hold a key, and sends the prompt again at once, even after a 429.
    """

    def __init__(self, fault: Exception) -> None:
        self.fault = fault


class RequestObserver:
    """Sits between a model and its SDK for one call, and records each request's outcome."""

    def __init__(self, admit: Callable[[], Awaitable[None] | None], outcomes: list[object]) -> None:
        """The call's first request has been admitted already. Any other must wait for `admit`.

        For a synchronous call `admit` blocks, and for an async one it returns an awaitable.
        """
        self._admit = admit
        self._outcomes = outcomes
        self._has_sent = False

    def send(self, sdk_method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `sdk_method` and records the outcome. It returns an awaitable if that does."""
        send = partial(sdk_method, *args, **kwargs)
        if self._has_sent:
            admission = self._admit()
            if admission is not None:
                return self._send_when_admitted(admission, send)
        self._has_sent = True
        with _skipping_pointless_fallbacks():
            with self._recording_errors():
                reply = send()
            if inspect.isawaitable(reply):
                return self._await_reply(reply)
            return self.record_reply(reply)

    def record_reply(self, reply: Any) -> Any:
        """Records a reply and returns it. It raises if the reply is a refusal or holds an error."""
        self._outcomes.append(reply)
        raise_for_body(reply)
        return reply

    async def _send_when_admitted(self, admission: Awaitable[None], send: Callable[[], Any]) -> Any:
        await admission
        return await self._await_reply(send())

    async def _await_reply(self, pending_reply: Awaitable[object]) -> Any:
        with _skipping_pointless_fallbacks():
            with self._recording_errors():
                reply = await pending_reply
            return self.record_reply(reply)

    @contextmanager
    def _recording_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._outcomes.append(error)
            raise


class ObservedClient:
    """A proxy for an SDK's client, or for a part of one, that sends through an observer."""

    def __init__(self, client: object, observer: RequestObserver, path: str = "") -> None:
        """`path` leads from the whole client to this part of it, as in "chat.completions."."""
        self._client = client
        self._observer = observer
        self._path = path

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._client, name)
        path = self._path + name
        if path in _METHODS_THAT_SEND:
            return partial(self._observer.send, attribute)
        leads_to_a_method = any(method.startswith(f"{path}.") for method in _METHODS_THAT_SEND)
        if leads_to_a_method and not callable(attribute):
            return ObservedClient(attribute, self._observer, f"{path}.")
        return attribute


@contextmanager
def _skipping_pointless_fallbacks() -> Iterator[None]:
    """Lets DeepEval see a provider's fault only if leaving out a parameter might mend it."""
    try:
        yield
    except Exception as error:
        if is_from_provider(error) and not may_be_about_a_parameter(error):
            raise SkipFallback(error) from None
        raise
