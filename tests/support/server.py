"""A simulated provider on loopback, for the real OpenAI and Anthropic clients to talk to."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP, BAD_JSON, NAN, HANG = "drop", "bad json", "nan", "hang"
# 100 tokens in and 20 out, at the listed price of gpt-4.1.
REQUEST_COST = 100 * 2e-6 + 20 * 8e-6


def refusal(status, code=None, message="simulated fault", **headers):
    body = {"error": {"message": message, "type": code or "api_error", "code": code}}
    return status, body, {name.replace("_", "-"): value for name, value in headers.items()}


def ended(finish_reason, **usage):
    """An OpenAI reply with no content, such as one that was cut off."""
    reply = _openai("")
    reply["choices"][0]["finish_reason"] = finish_reason
    reply["usage"] |= usage
    return 200, reply, {}


def with_usage(usage):
    """A good OpenAI reply, with that in place of its count of tokens."""
    return 200, _openai(json.dumps(reply_with(0.9))) | {"usage": usage}, {}


def reply_with(score):
    """One reply that fits every step of GEval, AnswerRelevancy and Faithfulness."""
    yes = round(10 * score) if score == score else 0
    return {
        "steps": ["Check the output."],
        "score": 10 * score,
        "reason": f"simulated reason for {score}",
        **{key: list("abcdefghij") for key in ("statements", "truths", "claims")},
        "verdicts": [{"verdict": "yes" if i < yes else "no", "reason": "r"} for i in range(10)],
    }


class JudgeServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.arrivals, self.bodies = [], []
        self.lock = threading.Lock()
        self.stopping = threading.Event()
        self.score = lambda prompt: 0.9
        self.fault = lambda number: None

    def script(self, *scores):
        remaining = itertools.cycle(scores)
        self.score = lambda prompt: next(remaining)

    @property
    def requests(self):
        return len(self.arrivals)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # A cancelled vote hangs up.


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, server = json.dumps(request["messages"]), self.server
        scoring = "Evaluation Steps:" in prompt or '"verdicts"' in json.dumps(
            request.get("response_format")
        )
        with server.lock:
            server.arrivals.append(time.monotonic())
            server.bodies.append(request)
            fault = server.fault(server.requests)
            score = server.score(prompt) if scoring and not fault else 1.0
        if fault == HANG:
            server.stopping.wait(30)
        if fault in (DROP, HANG):
            return
        if isinstance(fault, tuple):
            self._send(*fault)
            return
        text = json.dumps(reply_with(float("nan") if fault == NAN else score))
        text = "Sure! Here is {my answer" if fault == BAD_JSON else text
        self._send(200, _anthropic(text) if self.path.endswith("/messages") else _openai(text), {})

    def _send(self, status, body, headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


def _openai(text):
    message = {"role": "assistant", "content": text}
    return {
        "id": "simulated",
        "object": "chat.completion",
        "created": 0,
        "model": "simulated",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def _anthropic(text):
    return {
        "id": "simulated",
        "type": "message",
        "role": "assistant",
        "model": "simulated",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }
