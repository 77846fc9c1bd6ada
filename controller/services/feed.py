"""The journal as watchers read it. Those at one revision share each page, and what they look up for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

from controller.model.declaration import KINDS
from controller.model.errors import Forgotten
from controller.store.codec import Touched
from controller.store.store import Store

T = TypeVar("T")


@dataclass
class JournalPage:
    revision: int
    # None stands for everything.
    touched: Touched | None
    is_latest: bool = True
    _answers: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def kinds(self) -> set[str]:
        return {KINDS[model].plural for model in self.touched or ()}

    def once(self, question: object, answer: Callable[[], T]) -> T:
        if question not in self._answers:
            self._answers[question] = answer()
        return cast(T, self._answers[question])


class Feed:
    def __init__(self, store: Store, keep_seconds: float) -> None:
        self._store, self._keep_seconds = store, keep_seconds
        self.forget()

    def forget(self) -> None:
        """After a commit. From any thread."""
        self._pages: dict[int, JournalPage] = {}
        self._stale_at = time.monotonic() + self._keep_seconds

    def since(self, revision: int) -> JournalPage:
        if time.monotonic() >= self._stale_at:
            self.forget()
        pages = self._pages  # a page that is read before a commit must not be kept after it
        if revision not in pages:
            if (found := self._store.touched_since(revision)) is None:
                message = f"Revision {revision} is not in the journal. Watch again without one."
                raise Forgotten("RevisionForgotten", message)
            reached, touched = found
            is_latest = reached == revision or reached >= self._store.head()
            pages[revision] = JournalPage(reached, touched, is_latest)
        return pages[revision]
