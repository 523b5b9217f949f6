"""A stand-in for an OpenAI-compatible server on loopback, and small random scoring models."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import torch
import transformers

from components.models.tiny import tiny_model, tiny_tokenizer


def texts_of(prompt):
    return dict(re.findall(r"<(\w+)_[0-9a-f]{12}>\n(.*?)\n</\1_[0-9a-f]{12}>", prompt, re.DOTALL))


def verdict(prompt, choice):
    return json.dumps({re.findall(r"verdict_[0-9a-f]{12}", prompt)[-1]: choice})


def completion(content=None, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {}, json.dumps({"choices": [choice], "usage": {"total_tokens": 7}})


def api_error(message, **fields):
    return 400, {"Content-Type": "application/json"}, json.dumps({"error": {"message": message, **fields}})


@contextmanager
def stand_in(answer):
    """`answer(prompt, request)` gives the reply's text, or (status, headers, body), or None to hang up.

    A body that is no text is an iterator of pieces, each sent as it comes.
    """
    seen = SimpleNamespace(requests=[], times=[], keys=[], at_once=0, most_at_once=0)
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                seen.requests.append(request)
                seen.times.append(time.monotonic())
                seen.keys.append(self.headers["Authorization"])
                seen.at_once += 1
                seen.most_at_once = max(seen.most_at_once, seen.at_once)
            reply = answer(request["messages"][0]["content"], request)
            with lock:
                seen.at_once -= 1
            if isinstance(reply, str):
                reply = completion(reply)
            if reply:
                self.send_response(reply[0])
                for header in reply[1].items():
                    self.send_header(*header)
                self.end_headers()
                with suppress(ConnectionError):
                    for piece in [reply[2]] if isinstance(reply[2], str) else reply[2]:
                        self.wfile.write(piece.encode())

        def log_message(self, *unused):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield seen
        finally:
            server.shutdown()


def save_scoring_model(kind, folder, labels=1, template=True):
    config, tokenizer = tiny_model(0).config, tiny_tokenizer()
    config.num_labels, config.pad_token_id, config.max_position_embeddings = labels, tokenizer.pad_token_id, 512
    with torch.random.fork_rng():
        torch.manual_seed(0)
        getattr(transformers, f"AutoModel{kind}").from_config(config).save_pretrained(folder)
    tokenizer.chat_template = tokenizer.chat_template if template else None
    tokenizer.save_pretrained(folder)
    return str(folder)
