"""How users' text and files go into haproxy's configuration."""

import hashlib
import re


class Files(dict[str, str]):
    """By name, what the configuration refers to. With a blank one, the shim keeps the copy that it has."""

    def __repr__(self) -> str:
        return f"Files({list(self)})"  # some hold keys

    def add(self, text: str, suffix: str) -> str:
        """It is named by its content, so the configuration changes with it."""
        name = f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.{suffix}"
        self[name] = text
        return name


def word(text: str) -> str:
    """One word, in which nothing has a meaning to haproxy's parser."""
    return re.sub(
        r"[^A-Za-z0-9./:_-]+", lambda run: "".join(rf"\x{byte:02x}" for byte in run[0].encode()), text
    )


def owned(line: str, owner_id: str, otherwise: str = "") -> str:
    """If haproxy refuses a line of an owner, the shim puts `otherwise` in place of each, and reports it."""
    return f"{line} #owner {owner_id} {otherwise}"
