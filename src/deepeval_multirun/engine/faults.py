"""Reads the errors of the judges' providers, to decide whether to retry, give up or stop the run.

No SDK is imported. An error is recognised by its HTTP status, the names of its classes and the
words of its message. This table shows where each SDK keeps the first two.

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

# If a provider asks for a longer wait than this, it is not just busy: a quota is used up.
_LONGEST_PAUSE_SECONDS = 300

_MAX_CHAIN_LENGTH = 10
_INFRASTRUCTURE_PACKAGES = ("asyncio", "concurrent", "tenacity", "deepeval_multirun")

_FATAL_STATUSES = (401, 402, 403, 404)
_TRANSIENT_STATUSES = (408, 409, 429)
"""Every status from 500 on is transient too."""
_HTTP_STATUS_OF_GRPC_CODE = {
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
    "TimeoutError",
    "Timeout",
    "ConnectionError",
    "APIConnectionError",
    "TransportError",
    "HTTPClientError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ChunkedEncodingError",
}
_BAD_REPLY_CLASSES = {
    "JSONDecodeError",
    "ValidationError",
    "APIResponseValidationError",
    "LengthFinishReasonError",
    "UnusableReplyError",
}
_TRANSIENT_CLASSES = _NO_ANSWER_CLASSES | _BAD_REPLY_CLASSES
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
# Gemini puts its google.rpc.RetryInfo in the body, which its SDK and LiteLLM both quote.
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")


class UnusableReplyError(Exception):
    """The judge answered, but with nothing that can be counted, so it is asked again."""


class RefusalError(Exception):
    """The judge, or its provider's filter, declined this input."""


class Fault(Enum):
    """The three kinds of error, by what trying again would achieve."""

    TRANSIENT = auto()
    """Another try may succeed, as after a timeout."""
    PERMANENT = auto()
    """Another try would fail for this case, as with a prompt that is too long."""
    FATAL = auto()
    """Every case would fail, as with a wrong key."""


def classify_fault(error: BaseException) -> Fault:
    """Returns the kind of fault, from the first error in the chain of causes that is recognised."""
    for link in error_chain(error):
        if fault := _recognise(link):
            return fault
    return Fault.PERMANENT


def _recognise(error: BaseException) -> Fault | None:
    """Returns the kind of one error in a chain, or None if it says nothing that is known."""
    status = _http_status(error)
    class_names = _class_names(error)
    if class_names & _REFUSAL_CLASSES:
        return Fault.PERMANENT
    # Some providers use these two statuses for an input that is filtered or too large.
    if status in (403, 429) and is_about_the_input(error):
        return Fault.PERMANENT
    if status in _FATAL_STATUSES or (retry_after(error) or 0) > _LONGEST_PAUSE_SECONDS:
        return Fault.FATAL
    if status is None and (class_names & _TRANSIENT_CLASSES or "invalid JSON" in str(error)):
        return Fault.TRANSIENT
    if _FATAL_WORDS.search(_searchable_text(error)):
        return Fault.FATAL
    if status is None:
        return None
    if status in _TRANSIENT_STATUSES or status >= 500:
        return Fault.TRANSIENT
    return Fault.PERMANENT


def retry_after(error: BaseException) -> float | None:
    """Returns the seconds for which the provider asked us to wait, if it did."""
    for link in error_chain(error):
        if _http_status(link) and (delay_in_body := _RETRY_DELAY.search(str(link))):
            return float(delay_in_body[1])
        headers = _headers(link)
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers["retry-after"]))
        with suppress(KeyError, ValueError):
            retry_at = parsedate_to_datetime(headers["retry-after"])
            return max(0.0, retry_at.timestamp() - time.time())
    return None


def is_about_the_input(error: BaseException) -> bool:
    """Returns whether the input caused the error, as a prompt that is too long does.

    Such an error says nothing about whether the judge is working.
    """
    is_too_large = any(_http_status(link) == 413 for link in error_chain(error))
    return is_too_large or _is_refusal(error) or bool(_INPUT_WORDS.search(_searchable_text(error)))


def may_be_about_a_parameter(error: BaseException) -> bool:
    """Returns whether the same prompt might be accepted without its schema or log-probabilities."""
    has_known_reason = is_about_the_input(error) or _FATAL_WORDS.search(_searchable_text(error))
    return _http_status(error) in (400, 404, 422) and not has_known_reason


def is_from_provider(error: BaseException) -> bool:
    """Returns whether the error came from asking a judge, and is not a bug in the calling code."""
    if _is_refusal(error) or _has_http_status(error):
        return True
    return classify_fault(error) is not Fault.PERMANENT


def got_no_answer(error: BaseException) -> bool:
    """Returns whether the request timed out, lost its connection or was cancelled.

    Nothing then says whether the provider billed it.
    """
    class_names = {name for link in error_chain(error) for name in _class_names(link)}
    return "CancelledError" in class_names or bool(class_names & _NO_ANSWER_CLASSES)


def was_rejected(error: BaseException) -> bool:
    """Returns whether the request got an error status or lacked a key. Neither is billed."""
    return _has_http_status(error) or classify_fault(error) is Fault.FATAL


def describe_error(error: BaseException, redact: Callable[[str], str]) -> str:
    """Returns the error's class, code and message on one line, with secrets hidden."""
    cause = _unwrapped(error)
    code = _provider_code(cause)
    code_suffix = "" if code in str(cause) else f" ({code})"
    return one_line(redact(f"{type(cause).__name__}{code_suffix}: {cause}"), 1_000)


@dataclass(frozen=True)
class TrialError:
    """The reason why a trial is missing, in a form that is safe to show."""

    message: str
    cause: BaseException
    """The error, fit to be chained and printed. A provider's own message may repeat the key."""

    @classmethod
    def from_error(cls, error: Exception, redact: Callable[[str], str], subject: str) -> TrialError:
        """Describes the error that ended one trial, or raises if the next trial would meet it too.

        A fatal fault is raised as a JudgeUnavailableError whose message starts with `subject`.
        """
        if isinstance(error, BudgetExceededError | ConfigError | JudgeUnavailableError):
            raise error
        message = describe_error(error, redact)
        fault = classify_fault(error)
        cause = _made_safe_to_print(_unwrapped(error), redact, message)
        if fault is Fault.FATAL:
            raise JudgeUnavailableError(
                f"{subject} cannot be used, and trying again would not help. Check its key, its "
                f"quota and the model's name. It said: {message}"
            ) from cause
        return cls(message, cause)


def _made_safe_to_print(
    error: BaseException, redact: Callable[[str], str], safe_message: str
) -> BaseException:
    """Hides the secrets in an error, in place, and drops its cause and its unhelpful frames.

    If a secret is too deep inside it to hide, a RuntimeError with `safe_message` replaces it.
    """
    # An SDK's frames tell the user nothing, and pytest would print their arguments.
    traceback = None if is_from_provider(error) else _users_frames(error.__traceback__)
    error.args = tuple(redact(arg) if isinstance(arg, str) else arg for arg in error.args)
    for name, value in list(vars(error).items()):  # Its `__str__` may read these.
        if type(value) is str:
            vars(error)[name] = redact(value)
    if redact(str(error)) != str(error):
        error = RuntimeError(safe_message)
    error.__cause__ = None
    error.__traceback__ = traceback
    return error


def _users_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Returns the end of a traceback, after the last frame of this library or of its machinery."""
    users_part = traceback
    while traceback:
        module = traceback.tb_frame.f_globals.get("__name__", "")
        traceback = traceback.tb_next
        if module.partition(".")[0] in _INFRASTRUCTURE_PACKAGES:
            users_part = traceback
    return users_part


def error_chain(error: BaseException) -> Iterator[BaseException]:
    """Yields the error, then its cause, and so on. tenacity's RetryError wrappers are skipped."""
    link: BaseException | None = error
    for _ in range(_MAX_CHAIN_LENGTH):  # Causes can form a cycle.
        if link is None:
            return
        if isinstance(link, RetryError) and link.last_attempt.failed:
            link = link.last_attempt.exception()
        else:
            yield link
            link = direct_cause(link)


def direct_cause(error: BaseException) -> BaseException | None:
    """Returns the error that directly caused this one, if any.

    LiteLLM's errors name no cause, and drop the code and the headers of the error that they
    replace. For them, the error that was being handled counts as the cause.
    """
    if type(error).__module__.startswith("litellm."):
        return error.__cause__ or error.__context__
    return error.__cause__


def _unwrapped(error: BaseException) -> BaseException:
    """Returns the error inside any of tenacity's wrappers."""
    return next(error_chain(error))


def _is_refusal(error: BaseException) -> bool:
    return any(_class_names(link) & _REFUSAL_CLASSES for link in error_chain(error))


def _has_http_status(error: BaseException) -> bool:
    return any(_http_status(link) for link in error_chain(error))


def _class_names(error: BaseException) -> set[str]:
    """Returns the names of the error's class and of all its base classes."""
    return {cls.__name__ for cls in type(error).__mro__}


def _searchable_text(error: BaseException) -> str:
    """Joins the codes, messages and response bodies of the error and all its causes."""
    return " ".join(
        f"{_provider_code(link)} {link} {getattr(link, 'body', '')}" for link in error_chain(error)
    )


def _provider_code(error: BaseException) -> str:
    """Returns the provider's name for the fault: OpenAI's `code`, or one of Anthropic's two."""
    for attribute in ("code", "error_code", "type"):
        code = getattr(error, attribute, None)
        if isinstance(code, str):
            return code
    return ""


def _http_status(error: BaseException) -> int | None:
    """Returns the error's own HTTP error status, wherever its SDK keeps it."""
    code = getattr(error, "code", None)
    if callable(code) and "RpcError" in _class_names(error):
        return _HTTP_STATUS_OF_GRPC_CODE.get(code().name, 400)
    candidates = (
        getattr(error, "status_code", None),
        code,
        getattr(error, "status", None),
        getattr(getattr(error, "response", None), "status_code", None),
        _aws_metadata(error).get("HTTPStatusCode"),
    )
    for candidate in candidates:
        if isinstance(candidate, int) and 400 <= candidate < 600:
            return candidate
    return None


def _headers(error: BaseException) -> dict[str, str]:
    """Returns the headers of the response that the error carries, by their names in lower case."""
    response = getattr(error, "response", None)
    headers = (
        _aws_metadata(error).get("HTTPHeaders")
        or getattr(response, "headers", None)
        or getattr(error, "headers", None)
    )
    if not isinstance(headers, Mapping):
        return {}
    return {str(name).lower(): str(value) for name, value in headers.items()}


def _aws_metadata(error: BaseException) -> Mapping[str, object]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
