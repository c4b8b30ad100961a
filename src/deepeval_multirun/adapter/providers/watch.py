"""Sees what DeepEval's model sends through its SDK during one call, and what comes back."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deepeval_multirun.adapter.providers.bodies import raise_for_body
from deepeval_multirun.engine.faults import is_from_provider, may_be_about_a_parameter

__tracebackhide__ = True

_SENDERS = (
    *("chat.completions.create", "beta.chat.completions.parse", "chat.completions.parse"),  # OpenAI
    "messages.create",  # Anthropic
    *("models.generate_content", "aio.models.generate_content"),  # Gemini
    "converse",  # Bedrock
    *("completion", "acompletion"),  # LiteLLM
)


class Escape(BaseException):
    """Carries a fault past the `except Exception` that would send the request again at once."""

    def __init__(self, fault: Exception) -> None:
        self.fault = fault


class Watch:
    def __init__(self, admit: Callable[[], Any], outcomes: list[object]) -> None:
        """The first request has been admitted already; any other waits for `admit`.

        What comes of each request, the SDK's reply or its error, is added to `outcomes`.
        """
        self._admit, self._outcomes, self._has_sent = admit, outcomes, False

    def send(self, sender: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Returns an awaitable where `sender` does."""
        send = partial(sender, *args, **kwargs)
        if self._has_sent and (admitted := self._admit()):
            return self._send_once(admitted, send)
        self._has_sent = True
        with _escaping():
            with self._noting_an_error():
                reply = send()
            return self._awaited(reply) if inspect.isawaitable(reply) else self.received(reply)

    def received(self, reply: Any) -> Any:
        """Notes a reply, and raises if it is a refusal or holds an error."""
        self._outcomes.append(reply)
        return raise_for_body(reply)

    async def _send_once(self, admitted: Awaitable[None], send: Callable[[], Any]) -> Any:
        await admitted
        return await self._awaited(send())

    async def _awaited(self, coming: Awaitable[object]) -> Any:
        with _escaping():
            with self._noting_an_error():
                reply = await coming
            return self.received(reply)

    @contextmanager
    def _noting_an_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._outcomes.append(error)
            raise


class Watched:
    """An SDK's client, or a part of one, that sends through a `Watch`."""

    def __init__(self, client: object, watch: Watch, path: str = "") -> None:
        self._client, self._watch, self._path = client, watch, path

    def __getattr__(self, name: str) -> Any:
        part, path = getattr(self._client, name), self._path + name
        if path in _SENDERS:
            return partial(self._watch.send, part)
        if not callable(part) and any(sender.startswith(f"{path}.") for sender in _SENDERS):
            return Watched(part, self._watch, f"{path}.")
        return part


@contextmanager
def _escaping() -> Iterator[None]:
    """DeepEval still sees a fault that it may mend by leaving out a parameter."""
    try:
        yield
    except Exception as error:
        if is_from_provider(error) and not may_be_about_a_parameter(error):
            raise Escape(error) from None
        raise
