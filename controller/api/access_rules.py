"""The requests to which an application credential of Keystone's is restricted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

_LONGEST_PATH = 1024
_PART = re.compile(r"\*\*|\*|\{[^}]*\}|.", re.DOTALL)


class AccessRules:
    """In a rule's path, `*` and `{name}` stand for some of one segment, and `**` for anything.

    Tenants write them, so no regular expression runs them: it could backtrack for hours. Each place in each
    path is one bit instead, and all advance together with every character of the request's path.
    """

    def __init__(self, rules: Iterable[Mapping[str, str]]) -> None:
        self._starts: dict[tuple[str, str], int] = defaultdict(int)
        self._literals: dict[str, int] = defaultdict(int)
        self._ends = self._in_segment = self._anywhere = 0
        place = 1
        for rule in rules:
            self._starts[rule["service"], rule["method"]] |= place
            for part in _PART.findall(rule["path"]):
                if part == "**":
                    self._anywhere |= place
                elif part == "*" or len(part) > 1:
                    self._in_segment |= (place := place << 1)
                else:
                    self._literals[part] |= (place := place << 1)
            self._ends |= place
            place <<= 1

    def allow(self, method: str, path: str, service: str = "network", root: str = "") -> bool:
        """A rule may leave out `root`, the path of the service's endpoint."""
        starts = self._starts.get((service, method), 0) if len(path) <= _LONGEST_PATH else 0
        return any(self._match(starts, each) for each in {path, path.removeprefix(root)})

    def _match(self, places: int, path: str) -> bool:
        for character in path:
            wild = 0 if character == "/" else self._in_segment
            entered = places << 1 & (self._literals.get(character, 0) | wild)
            places = entered | places & (self._anywhere | wild)
        return bool(places & self._ends)
