"""A kept connection to an OVSDB server, so that no timed step pays for starting a process."""

from pathlib import Path
from typing import Any

from ovs import jsonrpc, stream

from controller.lab.errors import LabError

Row = dict[str, Any]
Operation = dict[str, Any]
# For one step of the largest cloud.
LONGEST_WAIT_SECONDS = 3600
EMPTY = ["set", []]


class Ovsdb:
    def __init__(self, socket: Path, database: str) -> None:
        self._socket, self._database = socket, database
        # Over TCP the server would drop it for being idle.
        error, opened = stream.Stream.open_block(stream.Stream.open(f"unix:{socket}"))
        if error:
            raise LabError(f"Cannot connect to {socket}.")
        self._rpc = jsonrpc.Connection(opened)

    def close(self) -> None:
        self._rpc.close()

    def transact(self, *operations: Operation) -> list[Any]:
        request = jsonrpc.Message.create_request("transact", [self._database, *operations])
        error, reply = self._rpc.transact_block(request)
        failure = error or reply.error or [each for each in reply.result if each and "error" in each]
        if failure:
            raise LabError(f"{self._socket} refused a transaction: {failure}")
        return list(reply.result)

    def select(self, table: str, *columns: str, **where: object) -> list[Row]:
        return list(self.transact({"op": "select", "columns": columns} | rows(table, **where))[0]["rows"])


def rows(table: str, /, **where: object) -> Operation:
    return {"table": table, "where": [[column, "==", value] for column, value in where.items()]}


def insert(table: str, label: str, /, **row: object) -> Operation:
    return {"op": "insert", "table": table, "uuid-name": label, "row": row}


def add_to(target: Operation, column: str, *labels: str) -> Operation:
    return {"op": "mutate", "mutations": [[column, "insert", inserted(*labels)]]} | target


def wait(target: Operation, until: str, **row: object) -> Operation:
    """The server answers when the columns of the target's rows are, or are no longer, as in `row`."""
    timeout = LONGEST_WAIT_SECONDS * 1000
    return {"op": "wait", "timeout": timeout, "columns": list(row), "until": until, "rows": [row]} | target


def wait_for_none(target: Operation) -> Operation:
    return wait(target, "==") | {"columns": ["_uuid"], "rows": []}


def inserted(*labels: str) -> list[object]:
    return ["set", [["named-uuid", label] for label in labels]]


def mapping(pairs: dict[str, str]) -> list[object]:
    return ["map", list(pairs.items())]
