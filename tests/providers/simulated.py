"""A simulated provider that speaks each API, and DeepEval's model classes pointed at it.

Its replies and errors follow the providers' documentation. None was taken from a live service.
"""

import json
import time
from dataclasses import dataclass, field

from deepeval import models

from tests.support import server
from tests.support.server import BAD_JSON, DROP, JudgeServer, reply_with

KEY = "simulated-key-of-a-provider"
REFUSE, NO_TOKENS = "refuse", "no tokens"
PRICES = {"cost_per_input_token": 1e-6, "cost_per_output_token": 5e-6}
COST = 100 * 1e-6 + 20 * 5e-6


@dataclass
class Error:
    status: int
    message: str = "simulated fault"
    fields: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    sent_as: int | None = None
    """The status of the reply, where it differs from the one in the body."""

    def __str__(self):
        return str(self.status)


class Provider(JudgeServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _AnyApi
        self.usage = {}


class _AnyApi(server._Handler):
    def do_POST(self):
        body, provider = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.server
        with provider.lock:
            provider.arrivals.append(time.monotonic())
            provider.bodies.append(body)
            fault = provider.fault(provider.requests)
            score = 1.0 if fault else provider.score(body)
        api = next(api for ending, api in _APIS.items() if ending in self.path)
        if isinstance(fault, Error):
            self._send(fault.sent_as or fault.status, _error(api, fault), fault.headers)
        elif fault != DROP:
            text = (
                "Sure! Here is {my answer" if fault == BAD_JSON else json.dumps(reply_with(score))
            )
            reply = api(None if fault == REFUSE else text)
            usage = reply.get("usage") or reply.get("usageMetadata", {})
            usage.update(dict.fromkeys(usage, 0) if fault == NO_TOKENS else provider.usage)
            self._send(200, reply, {})


def _error(api, error):
    if api is _bedrock:
        return {"message": error.message}
    if api is _ollama:
        return {"error": error.message}
    return {"error": {"code": error.status, "message": error.message, **error.fields}}


def _openai(text):
    reply = server._openai(text)
    reply["choices"][0]["message"]["refusal"] = None if text else "I cannot help."
    return reply


def _anthropic(text):
    return server._anthropic(text) | ({} if text else {"content": [], "stop_reason": "refusal"})


def _gemini(text):
    if text is None:
        blocked = {"blockReason": "PROHIBITED_CONTENT"}
        return {"promptFeedback": blocked, "usageMetadata": {"promptTokenCount": 100}}
    content = {"role": "model", "parts": [{"text": text}]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20},
    }


def _bedrock(text):
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": text or "Blocked."}]}},
        "stopReason": "end_turn" if text else "guardrail_intervened",
        "usage": {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120},
    }


def _ollama(text):
    return {"model": "simulated", "message": {"role": "assistant", "content": text}, "done": True}


_APIS = {
    "/chat/completions": _openai,
    "/messages": _anthropic,
    ":generateContent": _gemini,
    "/converse": _bedrock,
    "/api/chat": _ollama,
}


def _bedrock_model(url, model, temperature=None, **more):
    return models.AmazonBedrockModel(
        model,
        region="us-east-1",
        aws_access_key_id="simulated-key-id",
        aws_secret_access_key=KEY,
        endpoint_url=url,
        generation_kwargs={} if temperature is None else {"temperature": temperature},
        **more,
    )


def _gemini_model(url, model, **more):
    return models.GeminiModel(model, api_key=KEY, http_options={"base_url": url}, **more)


def _ollama_model(url, model, **more):
    return models.OllamaModel(model, base_url=url, headers={"Authorization": KEY}, **more)


def _keyed(name, route="", **fixed):
    def make(url, model, **more):
        return getattr(models, name)(route + model, api_key=KEY, base_url=url, **fixed, **more)

    return make


_MAKERS = {
    "openai": _keyed("OpenAIModel"),
    "azure": _keyed("AzureOpenAIModel", deployment_name="judge", api_version="2025-01-01"),
    "anthropic": _keyed("AnthropicModel"),
    "gemini": _gemini_model,
    "bedrock": _bedrock_model,
    "ollama": _ollama_model,
    "local": _keyed("LocalModel"),
    "litellm-openai": _keyed("LiteLLMModel", "openai/"),
    "litellm-anthropic": _keyed("LiteLLMModel", "anthropic/", drop_params=True),
    "openrouter": _keyed("OpenRouterModel"),
    "portkey": _keyed("PortkeyModel", provider="openai"),
}
KINDS = list(_MAKERS)


def judge(kind, provider, model="simulated", **more):
    """By default a model that no table of prices or abilities knows."""
    return _MAKERS[kind](provider.url, model, **more)


def priced(kind, provider, prices=PRICES):
    """As the refusal of an unknown price says to do it."""
    if kind == "portkey":
        model = judge(kind, provider)
        vars(model).update(prices)
        return model
    return judge("openai" if kind == "local" else kind, provider, **prices)
