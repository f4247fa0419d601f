from feed_server import archive, other_host, server

__all__ = ["archive", "other_host", "server"]
