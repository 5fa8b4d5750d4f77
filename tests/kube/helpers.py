"""Waiting and background tasks for tests that run on the event loop."""

import asyncio
from contextlib import asynccontextmanager

from tests.bed.waiting import eventually


async def until(check, what=None):
    return await asyncio.to_thread(eventually, check, what, interval=0.01)


@asynccontextmanager
async def running(*coroutines):
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result
