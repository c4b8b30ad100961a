"""`rate_limit_delay`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class Spacing:
    """Keeps the starts of one judge's votes on a metric `delay` apart."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._next_start = 0.0
        self._lock, self._waived = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if not self._delay:  # Then a whole wave queues for slots at once, ahead of later cases.
            yield
            return
        async with self._lock:
            while (wait := self._next_start - time.monotonic()) > 0 and not self._waived.is_set():
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._waived.wait(), wait)
            self._waived.clear()
            yield
            self._next_start = time.monotonic() + self._delay

    def waive(self) -> None:
        """The last vote sent nothing, so the next need not wait."""
        self._waived.set()
