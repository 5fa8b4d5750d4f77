"""Carries connections between network namespaces, so that the host's own needs no link, route or rule."""

import contextlib
import ctypes
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_CLONE_NEWNET = 0x40000000


def socket_in(pid):
    """A TCP socket in the network namespace of that process."""

    def make():
        with Path(f"/proc/{pid}/ns/net").open("rb") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return socket.socket()

    with ThreadPoolExecutor(1) as thread:  # only this short-lived thread moves
        return thread.submit(make).result()


class Relay:
    """Listens at `address`, and joins each client to `new_socket()` connected to `target`.

    With no target, each client names its own in an HTTP CONNECT request.
    """

    def __init__(self, listener, address, target=None, new_socket=socket.socket):
        self._listener, self._target, self._new_socket = listener, target, new_socket
        self._open = {listener}
        listener.bind(address)
        listener.listen(128)
        _in_background(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(*self._open.copy())

    def _accept(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        self._open.add(client)
        with client, contextlib.suppress(OSError), self._new_socket() as server:
            server.connect(self._target or _requested_target(client))
            if not self._target:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            upstream = _in_background(_copy, client, server)
            _copy(server, client)
            upstream.join()
        self._open.discard(client)


def _requested_target(client):
    with client.makefile("rb", buffering=0) as request:
        words = request.readline().decode().split()
        while request.readline().strip():
            pass
    if len(words) != 3:
        raise ConnectionError("not a CONNECT request")
    host, _, port = words[1].rpartition(":")
    return host, int(port)


def _copy(source, sink):
    with contextlib.suppress(OSError):
        if sink.family == socket.AF_INET:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
