"""What Neutron 29 with ML2/OVS showed of a small cloud, and a server that shows it again."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from controller.importing.catalogue import collections
from tests.support.features import PLUGINS

_PAGE = 7


def recorded():
    """By kind."""
    resources = {}
    for line in (Path(__file__).parent / "neutron.jsonl").read_text().splitlines():
        kind, *items = json.loads(line)
        resources.setdefault(kind, []).extend(items)
    return resources


def named(resources, kind, name):
    [found] = [each for each in resources[kind] if each.get("name") == name]
    return found


def entry(url):
    return {"auth_type": "none", "auth": {"endpoint": url}}


@contextmanager
def serving(resources):
    """Yields its URL on loopback. It answers only GET, and its links name a host that does not exist."""
    lists = {
        "/v2.0/extensions": ("extensions", [{"id": "", "alias": "segment"}, {"id": "", "alias": "router"}])
    }
    for each in (each for each in collections(PLUGINS) if each.kind in resources):
        items, field = resources[each.kind], each.parent_field
        for parent in resources[each.parent] if field else [{"id": None}]:
            below = [item for item in items if item.get(field) == parent["id"]]
            lists[each.path.format_map({field: parent["id"]})] = (each.key, below)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            key, items = lists.get(url.path, ("NeutronError", []))
            [marker] = parse_qs(url.query).get("marker", [None])
            start = [item["id"] for item in items].index(marker) + 1 if marker else 0
            page = items[start : start + _PAGE]
            links = [
                {"rel": "next", "href": f"http://nowhere.invalid/?marker={last['id']}"}
                for last in page[_PAGE - 1 :]
            ]
            self.send_response(200 if url.path in lists else 404)
            self.end_headers()
            self.wfile.write(json.dumps({key: page, f"{key}_links": links}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
