"""HTTP statuses and client exceptions as failure codes, with messages that the operator can act on."""

import http
import os
import ssl

import aiohttp

from newscat.feed_records import FailureCode
from newscat.feeds.requests import PollError

_STATUS_FAILURES: dict[int, tuple[FailureCode, str]] = {
    401: ("unauthorized", "It needs a valid key, or a password: ingest https://user:password@host/path."),
    403: ("unauthorized", "The server refuses newscat. See whether a browser can open the address."),
    404: ("not_found", "Look for the feed's new address on the publisher's site, or remove the feed."),
    407: ("connection", "The proxy needs a password: put it in http_proxy and https_proxy."),
    410: ("gone", "The publisher has retired the feed, so it is no longer polled."),
    429: ("rate_limited", "It asks for fewer requests; newscat will wait."),
}
_RETRY_NOTICE = "newscat will try again later."


def build_status_error(status: int, *, handled_as: int | None = None) -> PollError:
    """Return the error for an HTTP `status`, with the code and advice of status `handled_as` if given."""
    phrases = {code.value: f" {code.phrase}" for code in http.HTTPStatus}
    default_advice = f"The fault is the server's; {_RETRY_NOTICE}" if status >= 500 else "Check the address."
    code, advice = _STATUS_FAILURES.get(handled_as or status) or ("http_status", default_advice)
    return PollError(code, f"The server answered {status}{phrases.get(status, '')}. {advice}")


def build_private_address_error(reason: str, host: str) -> PollError:
    """Return the error for a `host` that was refused for `reason`, with the call that allows it."""
    return PollError("private_address", f"{reason} If you trust it, allow it with `allow_private('{host}')`.")


def build_untrusted_host_error(host: str) -> PollError:
    return build_private_address_error(f"{host} is a private address that you did not type yourself.", host)


def describe_client_error(error: Exception, host: str) -> str:
    """Return a message for `error`. It omits the exception's text, which may quote a URL's secrets."""
    match error:
        case aiohttp.ClientProxyConnectionError():
            return "The proxy cannot be reached. Check http_proxy and https_proxy."
        case aiohttp.ClientHttpProxyError(status=status):
            return f"The proxy answered {status} for {host}. Check http_proxy, https_proxy and no_proxy."
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "it is not valid")
            return (
                f"The certificate of {host} is refused ({reason}). "
                "For a private authority, set SSL_CERT_FILE."
            )
        case aiohttp.ClientSSLError() | ssl.SSLError():
            return f"The TLS handshake with {host} failed. Check that the address really is https."
        case aiohttp.ClientConnectorDNSError():
            return f"The name {host} was not found. Check its spelling and this machine's network."
        case aiohttp.ClientConnectorError():
            reason = os.strerror(error.errno) if error.errno else "no address answers"
            return f"Cannot connect to {host} ({reason}). Check the address; {_RETRY_NOTICE}"
        case aiohttp.ClientPayloadError():
            return f"The response body is truncated or could not be decompressed; {_RETRY_NOTICE}"
        case aiohttp.ClientConnectionError():
            return f"{host} closed the connection before it had answered; {_RETRY_NOTICE}"
        case aiohttp.ClientResponseError():
            return f"{host} did not answer in valid HTTP. Check the address and its port."
        case OSError():
            return f"The download failed on this machine ({error.strerror}); {_RETRY_NOTICE}"
    return "The address, or that of the proxy, is not valid. Check it."
