"""A server that takes webhooks, and checks them with the standard's own library."""

import http.server
import threading
from contextlib import contextmanager

from standardwebhooks import Webhook


class Receiver(http.server.ThreadingHTTPServer):
    def __init__(self):
        self.status, self.taken, self.refused = 200, [], 0
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), receiver.status
                if status == 200:
                    receiver.taken.append((body, dict(self.headers)))
                else:
                    receiver.refused += 1
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook?key=hidden"

    def events(self, secret):
        """In order, without repeats."""
        by_id = {event["id"]: event for event in (Webhook(secret).verify(*taken) for taken in list(self.taken))}
        return [(event["event"], event["job"]["name"], event["job"]["phase"]) for event in by_id.values()]


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()
