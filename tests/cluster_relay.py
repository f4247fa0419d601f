"""A loopback relay that can be cut, after which it resets each connection as a dying server does."""

import select
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        near = self.request
        with near, socket.create_connection(self.server.target) as far, suppress(OSError):
            while not self.server.cut.is_set():
                for end in select.select([near, far], [], [], 0.01)[0]:
                    if self.server.cut.is_set() or not (data := end.recv(2**16)):
                        return
                    (far if end is near else near).sendall(data)


class _Relay(socketserver.ThreadingTCPServer):
    def process_request(self, request, client_address):
        request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing resets.
        if self.cut.is_set():
            request.close()
        else:
            super().process_request(request, client_address)


@contextmanager
def relayed(address):
    """Yields another address for the scheduler at `address`, and the function that cuts it."""
    front, port = address.rsplit(":", 1)
    with _Relay(("127.0.0.1", 0), _Link) as relay:
        relay.target, relay.cut = ("127.0.0.1", int(port)), threading.Event()
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{front}:{relay.server_address[1]}", relay.cut.set
        finally:
            relay.cut.set()
            relay.shutdown()
