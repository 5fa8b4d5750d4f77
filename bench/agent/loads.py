"""The programs that run in the benchmark's pods: python loads.py serve WORKERS | spin COUNT | thrash COUNT."""

import ctypes
import os
import random
import signal
import socket
import statistics
import struct
import sys
import time

LIFETIME_SECONDS = 900
REQUEST, REPLY = struct.Struct("d?"), struct.Struct("dd")  # when it was sent, and whether it reads the table
_PR_SET_PDEATHSIG = 1
_WORK_SECONDS = 0.001
_TABLE_ITEMS = 100_000  # about 4 MiB of objects, so that a request is slower when its cache has been emptied
_THRASHED_BYTES = 64 << 20


def serve(workers):
    """A request computes for a millisecond of CPU time, or reads as much of a table as takes that when alone."""
    table = list(range(1000, 1000 + _TABLE_ITEMS))
    random.Random(1).shuffle(table)
    whole = statistics.median(_cpu_time_of(lambda: sum(table)) for _ in range(200))
    passes, rest = divmod(int(_TABLE_ITEMS * _WORK_SECONDS / whole), _TABLE_ITEMS)
    parts = [table] * passes + [table[:rest]]
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        server.bind(("127.0.0.1", 0))
        print("serving on", server.getsockname()[1], flush=True)
        _fork(workers)
        while True:
            request, client = server.recvfrom(64)
            sent, reads_table = REQUEST.unpack(request)
            sum(map(sum, parts)) if reads_table else _compute()
            server.sendto(REPLY.pack(sent, time.monotonic()), client)


def _compute():
    until = time.thread_time() + _WORK_SECONDS
    while time.thread_time() < until:
        sum(range(500))


def spin(count):
    _fork(count)
    while True:
        sum(range(100_000))


def thrash(count):
    _fork(count)
    source, target = bytearray(b"x") * _THRASHED_BYTES, bytearray(_THRASHED_BYTES)
    while True:
        target[:] = source
        source.count(b"y")


def _fork(count):
    """Into `count` processes, each of which ends with this one, or at the end of its lifetime."""
    for _ in range(count - 1):
        if os.fork() == 0:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            break
    signal.alarm(LIFETIME_SECONDS)


def _cpu_time_of(work):
    time.sleep(0.004)  # as between requests, in which the cache cools
    started = time.thread_time()
    work()
    return time.thread_time() - started


if __name__ == "__main__":
    {"serve": serve, "spin": spin, "thrash": thrash}[sys.argv[1]](*map(int, sys.argv[2:]))
