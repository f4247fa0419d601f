"""The server with other real programs: nginx with TLS, the feed reader `reader`, and LibreOffice."""

import shutil
import socket
import ssl
import subprocess
from contextlib import closing, suppress

import httpx
import pytest
import reader
from python_calamine import CalamineWorkbook
from web_client import TOKEN, create_certificate, get_page, select_texts, wait_until

from benchmarks.serving import run_server

pytestmark = pytest.mark.slow
NGINX_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    gzip on; gzip_types *; gzip_proxied any;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {certificate}; ssl_certificate_key {key};
        location /news/ {{
            proxy_pass {upstream};
            proxy_set_header X-Forwarded-For $remote_addr;
            client_max_body_size 32m;
        }}
    }}
}}
"""


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture(params=["", "/"], ids=["prefix passed on", "prefix stripped"])
def public_url(request, database, tmp_path, monkeypatch):
    """The HTTPS address of a server behind nginx, whose certificate this process trusts."""
    if not (shutil.which("nginx") and shutil.which("openssl")):
        pytest.skip("needs nginx and openssl")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    certificate, key = create_certificate(tmp_path)
    monkeypatch.setattr("requests.adapters.DEFAULT_CA_BUNDLE_PATH", str(certificate))  # For `reader`.
    url = f"https://127.0.0.1:{port}/news"
    with run_server(database, "--token", TOKEN, "--public-url", url) as address:
        (tmp_path / "nginx.conf").write_text(
            NGINX_CONFIGURATION.format(
                port=port, certificate=certificate, key=key, upstream=address + request.param
            )
        )
        with subprocess.Popen(["nginx", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]) as process:
            try:
                wait_until(lambda: is_listening(port))
                yield url
            finally:
                process.terminate()


def test_browser_and_feed_reader_work_over_https_behind_nginx(public_url, tmp_path):
    tls = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
    origin = public_url.removesuffix("/news")
    with httpx.Client(verify=tls, follow_redirects=True, headers={"Origin": origin}, timeout=60) as client:
        back = get_page(client, f"{public_url}/?q=jaguar").css_first("[name=back]").attributes["value"]
        response = client.post(f"{public_url}/login", data={"token": TOKEN, "back": back})
        assert response.url == f"{public_url}/?q=jaguar"
        assert "Secure" in response.history[0].headers["set-cookie"]
        response = client.post(
            f"{public_url}/feeds/1/pause", headers={"Referer": f"{public_url}/feeds?name=e"}
        )
        assert (response.url, "Paused" in response.text) == (f"{public_url}/feeds?name=e", True)
        page = get_page(client, f"{public_url}/")
        assert not select_texts(page, ".toast")
        for asset in page.css("link[rel=stylesheet], script"):
            client.get(origin + (asset.attributes.get("href") or asset.attributes["src"])).raise_for_status()
        stories = [{"id": 1, "title": "Zeppelin lands", "text": "It came down slowly. " * 100 + "The end."}]
        client.post(f"{public_url}/api/stories", json={"stories": stories}).raise_for_status()
        feed_url = page.css_first("#feed-address").attributes["value"]
        total = client.get(f"{public_url}/api/search").json()["total"]

    with closing(reader.make_reader(":memory:")) as subscriber:
        subscriber.add_feed(feed_url)
        assert subscriber.update_feed(feed_url).new == total
        assert subscriber.update_feed(feed_url) is None  # 304, although nginx has weakened the ETag.
        (entry,) = [entry for entry in subscriber.get_entries() if entry.title == "Zeppelin lands"]
        assert stories[0]["text"] in entry.content[0].value
        assert entry.link.startswith(f"{public_url}/stories/")


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_opens_the_csv_with_every_cell_as_text(client, tmp_path):
    text = 'Первая строка, "в кавычках";\n' + "東京 café. " * 200 + "End."
    stories = [{"id": "a", "title": "=1+1 zeppelin", "text": text, "author": "@SUM(1)"}]
    client.post("/api/stories", json={"stories": stories})
    (tmp_path / "stories.csv").write_bytes(client.get("/api/search.csv?order=added").content)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    # Comma, double quote and UTF-8: what the import dialog proposes. Headless, it would assume Latin-1.
    command = [
        "soffice",
        profile,
        "--headless",
        "--infilter=CSV:44,34,76",
        "--convert-to",
        "xlsx",
        "stories.csv",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=200)
    header, *rows = CalamineWorkbook.from_path(tmp_path / "stories.xlsx").get_sheet_by_index(0).to_python()
    story = dict(zip(header, rows[0], strict=True))
    assert (header[0], len(rows)) == ("id", client.get("/api/search").json()["total"])
    assert (story["title"], story["author"], story["text"]) == ("'=1+1 zeppelin", "'@SUM(1)", text)
