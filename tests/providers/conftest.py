import os
import socket
import ssl

import pytest

from tests.providers.simulated import KINDS, Provider

_INHERITED = ("AWS_", "AZURE_", "GOOGLE_", "GEMINI_", "LITELLM_", "OLLAMA_", "LOCAL_MODEL_")
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Or it loads a .env file.
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
}


@pytest.fixture(autouse=True)
def _only_loopback(_isolated, monkeypatch):
    """An SDK that reaches for another host is stopped before it does, and fails the test."""
    for name in list(os.environ):
        if name.upper().startswith(_INHERITED) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    os.environ.update(_OFFLINE)
    others = []

    def guard(owner, name, host_of):
        real = getattr(owner, name)

        def guarded(*args, **kwargs):
            if (host := host_of(*args, **kwargs)) not in ("127.0.0.1", b"127.0.0.1"):
                others.append(host)
                raise OSError(f"{host} is not the simulated provider")
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *args, **kwargs: host)
    guard(socket.socket, "connect", lambda self, address: address[0])
    # DeepEval builds a client for each request, and loading certificates is most of that time.
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args, **kwargs: None)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda self: None)
    yield
    assert others == []


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["async", "sync"])
def async_mode(request):
    return request.param
