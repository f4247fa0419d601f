"""A Dask preload that stops one broken TLS connection from closing the other connections of its process.

After EPIPE or ECONNRESET, Python 3.13 and later leave the error in OpenSSL's per-thread queue, and report it
again for the next read that would block, on any socket: https://github.com/python/cpython/issues/148594.
A scheduler then drops a healthy worker.
"""

import ssl
from contextlib import suppress

from tornado.iostream import SSLIOStream

_close_socket = SSLIOStream.close_fd


def _close_socket_and_clear_errors(stream: SSLIOStream) -> None:
    _close_socket(stream)
    # `ssl` has no function for ERR_clear_error, but calls it when it rejects a cipher list.
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no-such-cipher")


def dask_setup(_server: object = None) -> None:
    """Make this process clear OpenSSL's error queue whenever it closes a Tornado TLS stream."""
    SSLIOStream.close_fd = _close_socket_and_clear_errors  # type: ignore[method-assign, assignment]
