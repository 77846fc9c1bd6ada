"""The server's log: one record, one line, whatever text a user put in it."""

import json
import logging
import textwrap
from contextvars import ContextVar
from datetime import UTC, datetime

from controller.installed import installed, package_of

# The request that the running code serves, if any.
request_id: ContextVar[str] = ContextVar("request_id", default="")


def printable(text: str) -> str:
    """Spell out line ends and terminal codes, so that they are seen instead of obeyed."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


class LineFormatter(logging.Formatter):
    """Only a record's first line starts at the margin: a traceback, which can quote users, is indented."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(request)s%(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        record.request = request_id.get() and f"{request_id.get()} "
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        line, *traceback = super().format(record).split("\n")
        return "\n".join([line, *(textwrap.indent(printable(each), "    ") for each in traceback)])


class JsonFormatter(logging.Formatter):
    """A record names what it is about with `extra={"resources": [ID, ...]}`."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": "audit" if hasattr(record, "audit") else record.getMessage(),
            "request": request_id.get(),
            "resources": getattr(record, "resources", None),
            "audit": getattr(record, "audit", None),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in fields.items() if value})


def configure_logging(level: str, style: str) -> None:
    """Log to standard error. Libraries are heard only from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else LineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("controller", *map(package_of, installed())):
        logging.getLogger(package).setLevel(level.upper())
    logging.captureWarnings(True)
