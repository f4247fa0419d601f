"""The process that delivers through Apprise.

Apprise's services open their own sockets, under no address policy. An audit hook sees the address of every
connection, but can never be removed, so it needs a process of its own.
"""

import os
import pickle
import re
import socket
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

from newscat.feeds import addresses
from newscat.notifications.messages import Message, Target, create_apprise_service

_HEADER_SCHEMES = ("mailto", "mailtos", "json", "jsons", "form", "forms", "xml", "xmls")
"""The services that send a URL's `+Name=value` as a header."""
# Chat services read <!channel>, <@U123> and @everyone as mentions, even in plain text.
_MENTION_ESCAPES = str.maketrans({"<": "‹", ">": "›", "@": "@\u200b"})
_PROGRAM_EVENTS = frozenset({"subprocess.Popen", "os.exec", "os.posix_spawn", "os.system", "syslog.syslog"})
_PROXY_REQUEST = re.compile(rb"(?:CONNECT |[A-Z]+ https?://)([^/ ]+)\S* HTTP/1\.[01]\r\n")
type Job = tuple[Target, Message, frozenset[str]]
"""The last item has the hosts that may be private."""


class _AddressGuard:
    """An audit hook that keeps an untrusted target from private addresses and from local programs."""

    def __init__(self) -> None:
        self._proxies = {
            (parts.hostname, parts.port or {"https": 443}.get(parts.scheme, 80))
            for name, url in getproxies().items()
            if name != "no" and (parts := urlsplit(url if "://" in url else f"http://{url}"))
        }
        self.reset(is_trusted=True, private_hosts=frozenset())

    def reset(self, *, is_trusted: bool, private_hosts: frozenset[str]) -> None:
        self._is_trusted, self._private_hosts = is_trusted, private_hosts
        self._host = ""
        """The name that was resolved last, and so the one that is being connected to."""
        self.refused_host = ""

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_trusted:
            return
        if event == "socket.getaddrinfo":
            self._host = os.fsdecode(arguments[0] or "").lower()
        elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and (address := arguments[1]):
            if not isinstance(address, tuple):
                raise PermissionError("An untrusted target cannot use a local socket.")
            if (self._host, address[1]) not in self._proxies:
                self._check_addresses(self._host or address[0], [address[0]])
        elif event == "http.client.send" and self._proxies and isinstance(arguments[1], bytes):
            if request := _PROXY_REQUEST.match(arguments[1]):
                self._check_proxy_target(urlsplit(f"//{request[1].decode()}").hostname or "")
        elif event in _PROGRAM_EVENTS:
            raise PermissionError("An untrusted target cannot run a program.")

    def _check_proxy_target(self, host: str) -> None:
        """Resolve `host` locally, since the proxy makes the connection."""
        resolved = []
        with suppress(OSError):
            resolved = [str(address[0]) for *_, address in socket.getaddrinfo(host, None)]
        self._check_addresses(host, resolved)

    def _check_addresses(self, host: str, ip_addresses: list[str]) -> None:
        with suppress(ValueError):  # A name in place of an address cannot be checked.
            if not self._private_hosts.isdisjoint(("*", host)) or (
                ip_addresses and all(map(addresses.is_public, ip_addresses))
            ):
                return
        self.refused_host = host
        raise PermissionError(f"{host} is a private address.")


def _escape_chat_text(text: str) -> str:
    """Some services render Markdown in plain text too, where `[text](url)` would hide a link's target."""
    return text.translate(_MENTION_ESCAPES).replace("](", "] (")


def _send_message(target: Target, message: Message) -> bool:
    from apprise import Apprise, NotifyFormat

    url, subject, paragraphs = target.url, message.subject, message.paragraphs
    if target.scheme in _HEADER_SCHEMES:
        url += f"{'&' if '?' in url else '?'}+Idempotency-Key={message.key}"
    if target.scheme not in _HEADER_SCHEMES:
        subject = _escape_chat_text(subject)
        paragraphs = tuple(
            (_escape_chat_text(text), quote(link, safe="%/:?#&=+,;~!$'()*[]")) for text, link in paragraphs
        )
    if (service := create_apprise_service(Target(url, target.trusted))) is None:
        return False
    body = "\n\n".join(f"{text}\n{link}".strip() for text, link in paragraphs)
    return bool(Apprise(service, asset=service.asset).notify(body, subject, body_format=NotifyFormat.TEXT))


def run_worker() -> None:
    """Read pickled jobs from standard input. For each, print `sent`, `failed` or `refused HOST`."""
    jobs: SimpleQueue[Job] = SimpleQueue()

    def receive_jobs() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:  # End of file: the parent has exited.
            os._exit(0)

    threading.Thread(target=receive_jobs, daemon=True).start()
    guard, results, sys.stdout = _AddressGuard(), sys.stdout, sys.stderr
    sys.addaudithook(guard)
    while True:
        target, message, private_hosts = jobs.get()
        guard.reset(is_trusted=target.trusted, private_hosts=private_hosts)
        is_sent = _send_message(target, message)
        result = "sent" if is_sent else f"refused {guard.refused_host}" if guard.refused_host else "failed"
        print(result, file=results, flush=True)
