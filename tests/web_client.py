"""Reading pages and submitting their forms as a browser without JavaScript does."""

import subprocess
import time
from urllib.parse import urlencode

from selectolax.lexbor import LexborHTMLParser

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HTML = {"Accept": "text/html"}
MARKUP = "<img src=x onerror=alert(1)>\"'><script>alert(1)</script>"


def parse_page(response, status=200):
    assert response.status_code == status, response.text
    return LexborHTMLParser(response.text)


def get_page(client, path, status=200, **parameters):
    return parse_page(client.get(path, params=parameters or None, headers=HTML), status)


def select_texts(page, selector):
    return [" ".join(node.text().split()) for node in page.css(selector)]


def find_link(page, text):
    return next(link.attributes["href"] for link in page.css("a") if link.text().strip() == text)


def submit_form(client, path, button_text, status=200, page_status=200, /, **typed_values):
    """Open `path`, fill the form that has the button `button_text`, press it, and return the next page."""
    form, button = next(
        (form, button)
        for form in get_page(client, path, page_status).css("form")
        for button in form.css("button")
        if button.text().strip() == button_text
    )
    fields = []
    for field in [*form.css("input[name], select[name]"), *([button] if "name" in button.attributes else [])]:
        name, kind = field.attributes["name"], field.attributes.get("type")
        if name in typed_values and kind != "hidden":
            fields.append((name, typed_values.pop(name)))
        elif field.tag == "select":
            option = field.css_first("[selected]") or field.css_first("option")
            fields.append((name, option.attributes.get("value", option.text()) or ""))
        elif kind not in ("checkbox", "radio") or "checked" in field.attributes:
            fields.append((name, field.attributes.get("value") or ""))
    assert not typed_values, "The form has no such field."
    action = button.attributes.get("formaction") or form.attributes["action"]
    if button.attributes.get("formmethod", form.attributes.get("method")) != "post":
        return get_page(client, f"{action}?{urlencode(fields)}", status)
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Referer": f"http://127.0.0.1:8000{path}"}
    response = client.post(action, content=urlencode(fields), headers=HTML | headers)
    if response.status_code != 303:
        return parse_page(response, status)
    page = get_page(client, location := response.headers["location"], status)
    if page.css("[data-pending]"):
        wait_until(lambda: not get_page(client, location).css("[data-pending]"))
        return get_page(client, location)
    return page


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition did not become true."
        time.sleep(0.05)


def create_certificate(directory):
    """Return the paths of a self-signed certificate for 127.0.0.1 and of its key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    arguments = [
        *request.split(),
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)
    return certificate, key
