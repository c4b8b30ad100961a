"""Tells a transient fault from a permanent one, by the shape of the error and with no SDK imported.

| SDK | status | network errors derive from |
|---|---|---|
| openai, anthropic, litellm, ollama | `status_code` | `APIConnectionError`, `ConnectionError` |
| google-genai | `code` | httpx's `TransportError`, aiohttp's `ClientConnectionError` |
| botocore | `response["ResponseMetadata"]` | its own `ConnectionError`, `HTTPClientError` |
| xai-sdk (gRPC) | `code().name` | |
| httpx, requests; aiohttp | `response.status_code`; `status` | `TransportError`, `Timeout` |
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from types import TracebackType

from tenacity import RetryError

from deepeval_multirun.core.text import one_line
from deepeval_multirun.errors import BudgetExceededError, ConfigError, JudgeUnavailableError

__tracebackhide__ = True

# A provider that asks for a longer wait has a quota used up, not a busy moment.
LONGEST_PAUSE_SECONDS = 300

_GRPC_STATUS = {
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "DEADLINE_EXCEEDED": 408,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}
_NO_ANSWER_CLASSES = {
    *("TimeoutError", "Timeout", "ConnectionError", "APIConnectionError", "TransportError"),
    *("HTTPClientError", "ClientConnectionError", "ClientPayloadError", "ChunkedEncodingError"),
}
_TRANSIENT_CLASSES = {
    *_NO_ANSWER_CLASSES,
    *("JSONDecodeError", "ValidationError", "APIResponseValidationError"),
    *("LengthFinishReasonError", "UnusableReplyError"),
}
_REFUSAL_CLASSES = {"RefusalError", "ContentFilterFinishReasonError"}
_FATAL_WORDS = re.compile(
    "insufficient_quota|billing_error|spend_limit_reached|credit balance is too low"
    "|reached your specified (workspace )?API usage limits"
    "|model_not_found|model identifier is invalid"
    "|API key not valid|Incorrect API key|key is (not configured|empty)"
    "|Unable to locate credentials|PerDayPerProject"
)
_INPUT_WORDS = re.compile(
    r"context.(length|window)|too long|maximum number of tokens|content.(filter|policy)"
    r"|(input|prompt) was flagged|flagged_input|request.too.large|payload.(size|too.large)"
    r"|invalid_image|image_parse_error",
    re.IGNORECASE,
)
# Gemini's google.rpc.RetryInfo, in the body that its SDK and LiteLLM both quote.
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")


class UnusableReplyError(Exception):
    """The judge answered, but with nothing that can be counted. Worth asking again."""


class RefusalError(Exception):
    """The judge, or its provider's filter, declined this input."""


class Fault(Enum):
    TRANSIENT = auto()
    PERMANENT = auto()
    """It would meet this case again, such as a prompt that is too long."""
    FATAL = auto()
    """It would meet every case, such as a wrong key."""


def classify(error: BaseException) -> Fault:
    for link in causes(error):
        status, message = _status(link), str(link)
        names = _class_names(link)
        if names & _REFUSAL_CLASSES or (status in (403, 429) and is_about_the_input(link)):
            return Fault.PERMANENT
        if status in (401, 402, 403, 404) or (retry_after(link) or 0) > LONGEST_PAUSE_SECONDS:
            return Fault.FATAL
        if not status and (names & _TRANSIENT_CLASSES or "invalid JSON" in message):
            return Fault.TRANSIENT
        if _FATAL_WORDS.search(_words(link)):
            return Fault.FATAL
        if status:
            return (
                Fault.TRANSIENT if status in (408, 409, 429) or status >= 500 else Fault.PERMANENT
            )
    return Fault.PERMANENT


def retry_after(error: BaseException) -> float | None:
    """The seconds for which the provider asked us to wait."""
    for link in causes(error):
        if _status(link) and (delay := _RETRY_DELAY.search(str(link))):
            return float(delay[1])
        response = getattr(link, "response", None)
        headers = _aws_metadata(link).get("HTTPHeaders") or getattr(response, "headers", None)
        if not isinstance(headers := headers or getattr(link, "headers", None), Mapping):
            continue
        named = {str(name).lower(): str(value) for name, value in headers.items()}
        with suppress(KeyError, ValueError):
            return max(0.0, float(named["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0.0, float(named["retry-after"]))
        with suppress(KeyError, ValueError):
            return max(0.0, parsedate_to_datetime(named["retry-after"]).timestamp() - time.time())
    return None


def real_cause(error: BaseException) -> BaseException:
    """The error inside any of tenacity's wrappers."""
    return next(causes(error))


def is_about_the_input(error: BaseException) -> bool:
    """Such as a prompt that is too long. It says nothing of whether the judge is well."""
    too_large = any(_status(link) == 413 for link in causes(error))
    return too_large or _is_refusal(error) or bool(_INPUT_WORDS.search(_words(error)))


def may_be_about_a_parameter(error: BaseException) -> bool:
    """The same prompt may pass without its schema, or without log-probabilities."""
    known = is_about_the_input(error) or _FATAL_WORDS.search(_words(error))
    return _status(error) in (400, 404, 422) and not known


def is_from_provider(error: BaseException) -> bool:
    answered = _is_refusal(error) or any(map(_status, causes(error)))
    return answered or classify(error) is not Fault.PERMANENT


def got_no_answer(error: BaseException) -> bool:
    """It timed out, lost its connection or was cancelled, so nothing says if it was billed."""
    names = {name for link in causes(error) for name in _class_names(link)}
    return bool(names & {*_NO_ANSWER_CLASSES, "CancelledError"})


def was_turned_away(error: BaseException) -> bool:
    """With an error status, or for want of a key. Providers bill neither."""
    return any(map(_status, causes(error))) or classify(error) is Fault.FATAL


def describe(error: BaseException, redact: Callable[[str], str]) -> str:
    cause = real_cause(error)
    code = f" ({_code(cause)})" if _code(cause) not in str(cause) else ""
    return one_line(redact(f"{type(cause).__name__}{code}: {cause}"), 1_000)


@dataclass(frozen=True)
class Loss:
    """Why a trial is missing."""

    message: str
    cause: BaseException
    """Fit to be chained and printed: a provider's message may repeat the key."""

    @classmethod
    def of(cls, error: Exception, redact: Callable[[str], str], subject: str) -> Loss:
        """Raises instead where the next trial would only meet the same fault."""
        if isinstance(error, BudgetExceededError | ConfigError | JudgeUnavailableError):
            raise error
        message, fault, cause = describe(error, redact), classify(error), real_cause(error)
        # An SDK's frames tell the user nothing, and pytest would print their arguments.
        traceback = None if is_from_provider(cause) else _past_plumbing(cause.__traceback__)
        cause.args = tuple(redact(arg) if isinstance(arg, str) else arg for arg in cause.args)
        texts = {name: each for name, each in vars(cause).items() if type(each) is str}
        vars(cause).update({name: redact(text) for name, text in texts.items()})  # For `__str__`.
        if redact(str(cause)) != str(cause):  # The key is deeper inside it.
            cause = RuntimeError(message)
        cause.__cause__, cause.__traceback__ = None, traceback
        if fault is Fault.FATAL:
            raise JudgeUnavailableError(
                f"{subject} cannot be used, and trying again would not help. Check its key, its "
                f"quota and the model's name. It said: {message}"
            ) from cause
        return cls(message, cause)


def _past_plumbing(traceback: TracebackType | None) -> TracebackType | None:
    kept = traceback
    while traceback:
        package = traceback.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        traceback = traceback.tb_next
        if package in ("asyncio", "concurrent", "tenacity", "deepeval_multirun"):
            kept = traceback
    return kept


def causes(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(10):  # Causes can form a cycle.
        if link is None:
            return
        if isinstance(link, RetryError) and link.last_attempt.failed:
            link = link.last_attempt.exception()
        else:
            yield link
            link = cause_of(link)


def cause_of(error: BaseException) -> BaseException | None:
    """LiteLLM's errors name none, and drop the code and the headers of the one they replace."""
    replaces = type(error).__module__.startswith("litellm.")
    return error.__cause__ or (error.__context__ if replaces else None)


def _is_refusal(error: BaseException) -> bool:
    return any(_class_names(link) & _REFUSAL_CLASSES for link in causes(error))


def _class_names(error: BaseException) -> set[str]:
    return {cls.__name__ for cls in type(error).__mro__}


def _words(error: BaseException) -> str:
    return " ".join(f"{_code(link)} {link} {getattr(link, 'body', '')}" for link in causes(error))


def _code(error: BaseException) -> str:
    """The provider's own name for the fault: OpenAI's `code`, or one of Anthropic's two."""
    names = (getattr(error, attribute, None) for attribute in ("code", "error_code", "type"))
    return next((name for name in names if isinstance(name, str)), "")


def _status(error: BaseException) -> int | None:
    code = getattr(error, "code", None)
    if callable(code) and "RpcError" in _class_names(error):
        return _GRPC_STATUS.get(code().name, 400)
    candidates = (
        getattr(error, "status_code", None),
        code,
        getattr(error, "status", None),
        getattr(getattr(error, "response", None), "status_code", None),
        _aws_metadata(error).get("HTTPStatusCode"),
    )
    return next((each for each in candidates if isinstance(each, int) and 400 <= each < 600), None)


def _aws_metadata(error: BaseException) -> Mapping[str, object]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
