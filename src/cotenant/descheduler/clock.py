"""The time by the API server's clock. Setting this machine's clock ages no reading and ends no back-off."""

import logging
import math
import time
from collections.abc import Awaitable, Callable

from cotenant.kube.election import elapsed

log = logging.getLogger(__name__)

_SYNC_SECONDS = 15.0
_NOTEWORTHY_SECONDS = 5.0


class Clock:
    def __init__(self, server_time: Callable[[], Awaitable[float]], ticks: Callable[[], float] = elapsed) -> None:
        self.ticks = ticks  # seconds since some fixed moment
        self._server_time = server_time
        self._offset = time.time() - ticks()
        self._synced_at = -math.inf

    def now(self) -> float:
        return self.ticks() + self._offset

    async def sync(self) -> None:
        """The server tells whole seconds, so move only as far as its answer proves us wrong."""
        if (asked := self.ticks()) - self._synced_at < _SYNC_SECONDS:
            return
        told = await self._server_time()
        offset = min(max(self._offset, told - self.ticks()), told + 1 - asked)
        if abs(offset - self._offset) > _NOTEWORTHY_SECONDS:
            log.warning("following the API server's clock", extra={"seconds": round(offset - self._offset)})
        self._offset, self._synced_at = offset, asked
