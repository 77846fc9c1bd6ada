"""The server's log: one record, one line, whatever text a user put in it."""

import logging
import textwrap


def printable(text: str) -> str:
    """Spell out line ends and terminal codes, so that they are seen instead of obeyed."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


class LineFormatter(logging.Formatter):
    """Only a record's first line starts at the margin: a traceback, which can quote users, is indented."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        line, *traceback = super().format(record).split("\n")
        return "\n".join([line, *(textwrap.indent(printable(each), "    ") for each in traceback)])


def configure_logging(level: str) -> None:
    """Log to standard error. Libraries are heard only from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("controller").setLevel(level.upper())
    logging.captureWarnings(True)
