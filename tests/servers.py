"""A local server that speaks OpenAI's API and misbehaves on request."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import word_vector


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = {"at": time.monotonic(), "key": self.headers["Authorization"], "path": self.path}
        self.server.requests.append(request | seen | {"azure_key": self.headers["api-key"]})
        self.reply(*self.server.answer(request))

    def do_GET(self):
        self.server.fetched.append(self.path)
        self.reply(*self.server.page(self.path))

    do_HEAD = do_GET

    def reply(self, status, body, *headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def log_message(self, *_):
        pass


def embeddings(request):
    """A good answer, in reverse order as the API allows."""
    data = [{"index": n, "embedding": word_vector(text)} for n, text in enumerate(request["input"])]
    used = sum(len(text.split()) for text in request["input"])
    return 200, {"data": data[::-1], "usage": {"prompt_tokens": used, "total_tokens": used}}


def failure(status, message, *headers):
    return status, {"error": {"message": message}}, *headers


@contextmanager
def scripted_server(answer=embeddings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests = answer, []
        server.page, server.fetched = lambda path: failure(404, "no such page"), []
        server.address = f"http://127.0.0.1:{server.server_port}/v1"
        server.handle_error = lambda *_: None  # a client that timed out has hung up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
