"""Stands in for Nova's metadata service: checks the signature, and tells a guest who it was taken for.

Run as: nova.py ADDRESS PORT SECRET
"""

import hmac
import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Metadata(BaseHTTPRequestHandler):
    secret = b""

    def do_GET(self) -> None:
        instance, signature = self._header("x-instance-id"), self._header("x-instance-id-signature")
        expected = hmac.new(self.secret, instance.encode(), "sha256").hexdigest()
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            self.send_error(HTTPStatus.FORBIDDEN, "Invalid proxy request signature.")
            return
        identity = {
            "uuid": instance,
            "project_id": self._header("x-tenant-id"),
            "address": self._header("x-forwarded-for"),
        }
        body = f"{json.dumps(identity)}\n".encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _header(self, name: str) -> str:
        """As WSGI gives it to Nova: repeats are joined, and "_" is "-"."""
        return ",".join(value for key, value in self.headers.items() if key.lower().replace("_", "-") == name)


if __name__ == "__main__":
    Metadata.secret = sys.argv[3].encode()
    ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Metadata).serve_forever()
