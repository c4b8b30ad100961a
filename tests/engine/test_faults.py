"""Errors rebuilt in the shape that each SDK's source gives. tests/providers has the real ones."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import grpc
import pytest
import tenacity

from deepeval_multirun.engine.faults import (
    Fault,
    RefusalError,
    classify_fault,
    describe_error,
    retry_after,
)


def shaped(*bases, message="", **attributes):
    cls = Exception
    for name in bases:
        cls = type(name, (cls,), {})
    error = cls(message)
    vars(error).update(attributes)
    return error


def gemini(code, message=""):
    return shaped("APIError", "ClientError", message=message, code=code, status="SOME_STATUS")


def anthropic(message):
    return shaped("APIStatusError", "BadRequestError", message=message, status_code=400)


def bedrock(status, message="", **headers):
    metadata = {"HTTPStatusCode": status, "HTTPHeaders": headers}
    return shaped("ClientError", message=message, response={"ResponseMetadata": metadata})


def grok(code):
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata())


def http(status, **headers):
    return shaped("HTTPError", response=SimpleNamespace(status_code=status, headers=headers))


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        (
            gemini(429, "You exceeded your current quota: RequestsPerMinutePerProject"),
            Fault.TRANSIENT,
        ),
        (gemini(429, "GenerateRequestsPerDayPerProjectPerModel"), Fault.FATAL),
        (gemini(400, "API key not valid. Please pass a valid API key."), Fault.FATAL),
        (gemini(400, "The input exceeds the maximum number of tokens"), Fault.PERMANENT),
        (gemini(503), Fault.TRANSIENT),
        (anthropic("You have reached your specified API usage limits."), Fault.FATAL),
        (anthropic("You have reached your specified workspace API usage limits."), Fault.FATAL),
        (bedrock(429), Fault.TRANSIENT),
        (bedrock(403), Fault.FATAL),
        (bedrock(400, "The provided model identifier is invalid."), Fault.FATAL),
        (shaped("BotoCoreError", "ConnectionError", "EndpointConnectionError"), Fault.TRANSIENT),
        (shaped("BotoCoreError", message="Unable to locate credentials"), Fault.FATAL),
        (grok(grpc.StatusCode.UNAVAILABLE), Fault.TRANSIENT),
        (grok(grpc.StatusCode.UNAUTHENTICATED), Fault.FATAL),
        (grok(grpc.StatusCode.INVALID_ARGUMENT), Fault.PERMANENT),
        (shaped("ResponseError", status_code=404), Fault.FATAL),
        (shaped("ResponseError", status_code=-1), Fault.PERMANENT),
        (shaped("TransportError", "ReadTimeout"), Fault.TRANSIENT),
        (
            shaped("RateLimitError", status_code=429, error_code="enforced_spend_limit_reached"),
            Fault.FATAL,
        ),
        (gemini(429, "[{'retryDelay': '20s'}]"), Fault.TRANSIENT),
        (gemini(429, "[{'retryDelay': '40000s'}]"), Fault.FATAL),
        (shaped("APIError", status_code=403, message="Your input was flagged"), Fault.PERMANENT),
        (shaped("APIError", status_code=403, message="Your account was flagged"), Fault.FATAL),
        (RefusalError("I cannot help with this invalid JSON"), Fault.PERMANENT),
        (http(502), Fault.TRANSIENT),
        (http(429, **{"Retry-After": "86400"}), Fault.FATAL),
        (ValueError("Evaluation LLM outputted an invalid JSON."), Fault.TRANSIENT),
        (ConnectionResetError(), Fault.TRANSIENT),
        (TypeError("a bug"), Fault.PERMANENT),
    ],
)
def test_classification(error, fault):
    wrapped = tenacity.RetryError(tenacity.Future.construct(2, error, has_exception=True))
    assert classify_fault(error) is classify_fault(wrapped) is fault
    assert describe_error(wrapped, str).startswith(type(error).__name__)


def test_retry_after_in_every_spelling():
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    assert retry_after(http(429, **{"Retry-After": "2"})) == 2
    assert retry_after(http(429, **{"retry-after-ms": "250", "retry-after": "1"})) == 0.25
    assert retry_after(bedrock(429, **{"retry-after": "3"})) == 3
    assert 0 < retry_after(http(503, **{"Retry-After": in_a_minute})) <= 60
    assert retry_after(http(429, **{"Retry-After": "soon"})) is None
