"""Scripted HTTP servers on loopback, for faults and exact answers."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(script):
    """`script` takes a request and returns a body, or (status, body), or (status, body, headers)."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            data = self.rfile.read(int(self.headers.get("content-length", 0)))
            is_json = "json" in self.headers.get("content-type", "")
            request = SimpleNamespace(path=self.path, headers=self.headers, json=json.loads(data) if is_json else None)
            seen.append(request)
            result = script(request)
            status, body, headers = (*result, {})[:3] if isinstance(result, tuple) else (200, result, {})
            if not isinstance(body, bytes):
                body, headers = json.dumps(body).encode(), {"content-type": "application/json"} | headers
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in ({"content-length": len(body)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        finally:
            server.shutdown()  # otherwise its thread spins on the closed socket, and slows every later test


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def chat_reply(text, finish_reason="stop", **choice):
    return {
        "model": "scripted-2027",
        "choices": [
            {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}} | choice
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def api_error(status, code, message="no"):
    return status, {"error": {"code": code, "message": message}}
