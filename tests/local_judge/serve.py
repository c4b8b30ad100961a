"""Serves a Hugging Face chat model on loopback, behind OpenAI's chat completions endpoint.

    python serve.py MODEL LOG

It prints its base URL when it is ready, and adds a JSON line to LOG for each request. Sampling is
plain: no grammar, no top-k, and no repair of what the model says.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Model:
    def __init__(self, name):
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(name)
        # The weights are stored as bfloat16, which most CPUs can only emulate.
        self._model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def complete(self, request):
        prompt = self._tokenizer.apply_chat_template(
            request["messages"], add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        limit, temperature = request.get("max_tokens", 128), request.get("temperature", 1.0)
        sampling = {"temperature": temperature, "top_k": 0} if temperature else {}
        (tokens,) = self._model.generate(
            **prompt, max_new_tokens=limit, do_sample=bool(sampling), **sampling
        )
        asked = prompt["input_ids"].shape[1]
        text = self._tokenizer.decode(tokens[asked:], skip_special_tokens=True)
        finish = "stop" if tokens[-1] == self._tokenizer.eos_token_id else "length"
        message = {"role": "assistant", "content": text}
        return {
            "id": "local",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": finish, "message": message}],
            "usage": {
                "prompt_tokens": asked,
                "completion_tokens": len(tokens) - asked,
                "total_tokens": len(tokens),
            },
        }


class Server(HTTPServer):
    """Answers one request at a time."""

    def __init__(self, model, log):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model, self.log = model, log


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path != "/v1/chat/completions":
            self.send_error(404)
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        started = time.monotonic()
        completion = self.server.model.complete(request)
        (choice,) = completion["choices"]
        seen = {
            "temperature": request.get("temperature"),
            "reply": choice["message"]["content"],
            "cut_off": choice["finish_reason"] == "length",
            "seconds": round(time.monotonic() - started, 2),
        }
        # Before the answer, so that the log is complete by the time the client reads it.
        with self.server.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(seen) + "\n")
        body = json.dumps(completion).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    name, log = sys.argv[1:]
    with Server(Model(name), Path(log)) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
