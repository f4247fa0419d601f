import asyncio
import socket
import ssl
import struct
import subprocess
from contextlib import closing

import pytest
from tornado.iostream import SSLIOStream, StreamClosedError

from newscat.parallel import tls_preload


async def connect_pair(listener, key):
    client_context, server_context = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    client_context.load_verify_locations(key)
    server_context.load_cert_chain(key)
    client = socket.create_connection(listener.getsockname())
    server = SSLIOStream(
        server_context.wrap_socket(listener.accept()[0], server_side=True, do_handshake_on_connect=False)
    )
    client, _ = await asyncio.gather(
        asyncio.to_thread(client_context.wrap_socket, client, server_hostname="localhost"),
        server.wait_for_handshake(),
    )
    return client, server


def test_a_reset_connection_does_not_close_another(tmp_path):
    key = tmp_path / "key.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout -"
    )
    key.write_bytes(subprocess.run(command.split(), capture_output=True, check=True).stdout)
    tls_preload.dask_setup()

    async def read_after_reset():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            healthy_client, healthy_server = await connect_pair(listener, key)
            broken_client, broken_server = await connect_pair(listener, key)
        broken_client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        broken_client.close()
        with pytest.raises(StreamClosedError):
            await broken_server.write(b"hello")
        with healthy_client, closing(healthy_server):
            pending_read = healthy_server.read_bytes(5)
            healthy_client.sendall(b"hello")
            return await pending_read

    assert asyncio.run(read_after_reset()) == b"hello"
