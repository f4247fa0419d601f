"""Private addresses, local files, passwords, proxies and certificates, against the tests' own servers."""

import base64
import shutil
import socket
import ssl
import subprocess

import pytest
from feed_server import SAMPLES, Server, build_item, build_opml, build_rss, get_failure_message, read_column

from newscat.exceptions import UsageError
from newscat.feeds import addresses

FEED = build_rss(build_item("a"))


@pytest.fixture
def write_list(tmp_path):
    def write_list(*urls):
        (tmp_path / "list.opml").write_text(build_opml(*urls))
        return tmp_path / "list.opml"

    return write_list


@pytest.mark.parametrize(
    "address",
    [
        *(
            "127.0.0.1",
            "0.0.0.0",
            "10.1.2.3",
            "172.16.0.1",
            "192.168.1.1",
            "169.254.1.1",
            "100.64.0.1",
            "224.0.0.1",
        ),
        *(
            "::1",
            "::",
            "fe80::1%1",
            "fd00::1",
            "fec0::1",
            "::ffff:127.0.0.1",
            "64:ff9b::10.0.0.1",
            "2002:a00:1::",
        ),
    ],
)
def test_private_addresses(address):
    assert not addresses.is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "2606:2800::1", "64:ff9b::93.184.216.34"])
def test_public_addresses(address):
    assert addresses.is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_a_list_cannot_reach_loopback_in_any_notation(archive, server, write_list, host, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    assert archive.ingest(write_list(server.put("/feed", FEED).replace("127.0.0.1", host))).all_failed
    assert not server.requests


def test_permission_is_per_host_remembered_and_changeable(archive, server, other_host, write_list):
    report = archive.ingest(write_list(server.put("/feed", FEED), other_host.put("/feed", FEED)))
    assert ["`allow_private(" in result.message for result in report.failures] == [True, True]
    archive.allow_private("127.0.0.2")
    assert archive.ingest().new == 1
    assert not server.requests
    archive.allow_private()
    assert archive.ingest().new == 1
    archive.allow_private(allowed=False)
    assert archive.ingest(every=True).all_failed


def test_typing_an_address_trusts_it_and_a_list_does_not_undo_that(archive, server, write_list):
    url = server.put("/feed", FEED)
    archive.ingest(write_list(url))
    assert archive.ingest(url).new == 1
    assert not archive.ingest(write_list(url)).failures


def test_trust_does_not_follow_a_redirect_to_another_host(archive, server, other_host):
    url = server.put("/feed", "", 301, Location=other_host.put("/feed", FEED))
    assert "127.0.0.2 is a private address" in get_failure_message(archive.ingest(url))
    assert not other_host.requests
    archive.allow_private()
    assert archive.ingest(url).new == 1
    archive.allow_private(allowed=False)
    assert archive.ingest(every=True).all_failed


def test_trust_is_not_regained_through_another_host(archive, server, other_host):
    archive.allow_private("127.0.0.2")
    redirect_url = other_host.put("/", "", 302, Location=server.put("/admin", FEED))
    assert "127.0.0.1 is a private" in get_failure_message(
        archive.ingest(server.put("/feed", "", 302, Location=redirect_url))
    )
    assert server.paths == ["/feed"]


def test_a_discovered_link_is_not_trusted(archive, server):
    server.put("/feed", FEED)
    site = server.put("/", '<html><link rel="alternate" type="application/rss+xml" href="/feed">')
    assert "`allow_private('127.0.0.1')`" in get_failure_message(archive.ingest(site))
    assert server.paths == ["/"]


def test_an_address_from_elsewhere_never_names_a_file(archive, server, write_list):
    archive.allow_private()
    file = SAMPLES / "sport.xml"
    sources = [
        write_list(file, file.as_uri()),
        server.put("/moved", "", 301, Location=file.as_uri()),
        server.put(
            "/page", f'<html><link rel="alternate" type="application/rss+xml" href="{file.as_uri()}">'
        ),
        server.put("/body", str(file)),
        server.put("/list", build_opml(file.as_uri())),
    ]
    assert len(archive.ingest(sources).failures) == 6
    with pytest.raises(UsageError):
        archive.subscribe(file.as_uri())
    assert not read_column(archive)


def test_an_external_entity_is_not_read(archive, server, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    doctype = f'<!DOCTYPE rss [<!ENTITY x SYSTEM "{(tmp_path / "secret").as_uri()}"><!ENTITY y "why">]>'
    archive.ingest(server.put("/feed", doctype + build_rss(build_item("a", title="&x; &y;"))))
    assert read_column(archive) == ["&x; why"]


def test_a_password_is_used_but_never_shown_or_forwarded(archive, server, other_host):
    archive.allow_private()
    server.put("/moved", build_rss(build_item("a", link="/a")))
    url = server.put("/feed", "", 301, Location="/moved").replace("//", "//me:hunter%402@")
    outputs = [
        archive.ingest([url, "http://me:hunter2/x@127.0.0.1/", "ftp://me:hunter2@127.0.0.1/"]).as_dict()
    ]
    server.put("/moved", "", 302, Location=other_host.put("/feed", "", 401))
    outputs += [archive.ingest(every=True).as_dict(), archive.feeds(), archive.export_opml()]
    assert {headers["Authorization"] for _, headers in server.requests} == {
        f"Basic {base64.b64encode(b'me:hunter@2').decode()}"
    }
    assert "Authorization" not in other_host.requests[0][1]
    with archive.database.read_transaction() as connection:
        assert "hunter" not in f"{outputs}{list(connection.iterdump())}"
    logins = archive.path.with_suffix(".db.logins")
    assert logins.stat().st_mode & 0o077 == 0
    archive.remove_feed(url)
    assert "hunter" not in logins.read_text()


def test_the_proxy_is_trusted_and_its_targets_are_checked(
    archive, server, other_host, write_list, monkeypatch
):
    monkeypatch.setenv("http_proxy", server.base)
    monkeypatch.setenv("no_proxy", "unrelated.invalid")
    getaddrinfo = socket.getaddrinfo

    def resolve_test_hosts(host, *rest, **options):
        if host == "inside.example":
            return getaddrinfo("127.0.0.2", *rest, **options)
        if host == "news.example":  # Only resolved: the connection goes to the proxy.
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("93.184.216.34", 0))]
        if not host.startswith("127."):
            raise socket.gaierror
        return getaddrinfo(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_test_hosts)
    urls = [
        "http://news.example/feed",
        "http://inside.example/feed",
        "http://wiki/feed",
        "http://wiki.firm.example/feed",
        f"{other_host.base}/feed",
    ]
    for url in urls:
        server.put(url, FEED)
    assert len(archive.ingest(write_list(*urls)).failures) == 4
    assert server.paths == urls[:1]
    assert "cannot be looked up here" in archive.feed(urls[3]).failure
    archive.allow_private("wiki.firm.example")
    assert len(archive.ingest().failures) == 3
    assert server.paths == [urls[0], urls[3]]
    monkeypatch.setenv("no_proxy", "127.0.0.2")
    assert archive.ingest(other_host.put("/direct", FEED)).new == 1


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_certificates_are_checked(archive, tmp_path, run, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Server(tls=tls) as server:
        assert "certificate of 127.0.0.1 is refused" in get_failure_message(
            archive.ingest(server.put("/feed", build_rss()))
        )
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        run("ingest", "--all")
    assert archive.feed(1).health == "ok"
