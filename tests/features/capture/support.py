import json
import subprocess
from base64 import b64decode

from controller.model.derived import LivePort
from controller.pipeline.taps import Captured

PATH = "/baryon/v1/capture"


class Listener:
    """A capture that has started. Leaving its block closes the connection."""

    def __init__(self, http, port, headers=None, **query):
        query = {"port": port, "seconds": 120} | query
        self._request = http.stream("POST", PATH, params=query, headers=headers)
        self.packets, self.left_out, self.end = [], 0, None

    def __enter__(self):
        reply = self._request.__enter__()
        assert reply.is_success, reply.read()
        self._lines = map(json.loads, reply.iter_lines())
        self.start = next(self._lines)["start"]
        return self

    def __exit__(self, *_):
        self._request.__exit__(None, None, None)

    def until(self, condition):
        while not (found := condition()):
            assert not self.end, self.packets
            line = next(self._lines)
            self.packets += [line["packet"]] if "packet" in line else []
            self.left_out, self.end = line.get("left_out", self.left_out), line.get("end")
        return found

    def having(self, mark=b"", **fields):
        return [
            each
            for each in self.packets
            if mark in b64decode(each["frame"]) and fields.items() <= each.items()
        ]

    def wait_for(self, mark=b"", **fields):
        return self.until(lambda: self.having(mark, **fields))[0]

    def fates(self, mark):
        return [(each["direction"], each["reason"]) for each in self.having(mark)]


def tcpdump(file):
    read = subprocess.run(["tcpdump", "-nr", "-"], input=file, capture_output=True, check=True)
    return read.stdout.decode().splitlines()


def furnish(rig):
    ports = rig.planner.view.records[LivePort].values()
    rig.tell({(Captured, each.id): Captured(id=each.id, network_id=each.network_id) for each in ports})
    rig.converge()
