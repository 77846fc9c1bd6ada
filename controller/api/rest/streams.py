"""Replies that last."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send


class Stream(StreamingResponse, JSONResponse):  # FastAPI shows the schema only of a JSONResponse
    """`close` runs however it ends, even if the client has gone before the first chunk."""

    media_type = "application/x-ndjson"

    def __init__(
        self,
        content: AsyncIterator[bytes],
        close: Callable[[], Awaitable[None]],
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(content, status_code, headers)
        self._close = close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._close()
