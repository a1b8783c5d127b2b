"""Who may use the console, over plain HTTP requests."""

import socket
import ssl
import subprocess

from rig import READER

from harness import BINARY, PATIENCE, REVIEW
from threadle import Client

HTML = {"Accept": "text/html"}


def reason(response):
    return response.status_code, response.json()["error"]["reason"]


def test_a_page_needs_a_token_that_the_services_accept(console):
    assert reason(console.http().get("/")) == (401, "TOKEN_INVALID")
    assert reason(console.http("wrong").get("/")) == (401, "TOKEN_INVALID")
    assert 'name="token"' in console.http().get("/", headers=HTML).text
    for token in (console.token, READER):
        page = console.http(token).get("/")
        assert page.status_code == 200
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
    assert reason(console.http(READER).get("/nothing")) == (404, "PATH_NOT_FOUND")


def test_a_token_that_only_reads_changes_nothing(console, client):
    thread = client.start(REVIEW, "Explain leases")
    reader = console.http(READER)
    assert "Explain leases" in reader.get(f"/threads/{thread.id}").text
    assert reason(reader.post(f"/threads/{thread.id}/cancel")) == (403, "SCOPE_MISSING")
    assert client.get(thread.id).state == "idle"
    assert console.http(console.token).post(f"/threads/{thread.id}/cancel").status_code == 204
    assert reason(reader.get("/threads/0000000000")) == (404, "THREAD_NOT_FOUND")


def test_an_open_page_does_not_hold_up_a_stop(start):
    console = start('[server]\ngrace = "1h"')
    with Client() as client:
        thread = client.start(REVIEW, "Explain leases")
    with console.http(console.token).stream("GET", f"/threads/{thread.id}/events") as events:
        lines = events.iter_lines()
        assert next(lines) == 'data: {"type":"changed"}'
        console.process.terminate()
        assert console.process.wait(PATIENCE) == 0


def test_the_link_sets_a_cookie_once(console):
    browser = console.http()
    cookie = browser.get(console.link).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    assert browser.get("/").status_code == 200
    assert console.http().get(console.link).status_code == 401

    browser.post("/sign-out")
    assert browser.get("/").status_code == 401


def test_a_cookie_from_one_replica_works_on_another(console, replica):
    first, second = replica(), replica()
    public = {"Host": "team.example", "Origin": "https://team.example"}
    assert first.http().post("/sign-in", data={"token": "wrong"}).status_code == 401
    form = {"token": f" {READER}\r\n", "next": "//other.example"}
    signed_in = first.http().post("/sign-in", data=form, headers=public)
    assert signed_in.headers["location"] == "/"
    cookie, attributes = signed_in.headers["set-cookie"].split(";", 1)
    assert "Secure" in attributes

    first.process.terminate()
    assert first.process.wait(PATIENCE) == 0
    assert second.http().get("/", headers={**public, "Cookie": cookie}).status_code == 200


def test_other_hosts_and_origins_are_refused_whatever_the_token(console):
    http = console.http(console.token)
    assert reason(http.get("/", headers={"Host": "other.example"})) == (403, "HOST_NOT_ALLOWED")
    foreign = {"Origin": "http://127.0.0.1:1"}
    assert reason(http.post("/sign-out", headers=foreign)) == (403, "ORIGIN_NOT_ALLOWED")
    upgrade = {**foreign, "Connection": "upgrade", "Upgrade": "websocket"}
    assert reason(http.get("/ws/chat/any", headers=upgrade)) == (403, "ORIGIN_NOT_ALLOWED")
    assert console.http().get("/healthz", headers={"Host": "other.example"}).status_code == 200


def test_servers_share_a_machine_unless_one_is_told_to_use_a_taken_port(start):
    servers = [start(options=["--listen", "127.0.0.1:0"]) for _ in range(2)]
    assert servers[0].url != servers[1].url
    assert all(server.http(server.token).get("/").status_code == 200 for server in servers)

    taken = servers[1].url.removeprefix("http://")
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--http", taken]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert refused.returncode == 1
    assert f"the console cannot listen on {taken}" in refused.stderr


def test_with_tls_a_silent_peer_holds_up_nobody_and_the_cookie_is_secure(start, tmp_path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"{request} {files}".split(), cwd=tmp_path, check=True, capture_output=True)
    console = start('[server]\ntls = { cert = "cert.pem", key = "key.pem" }')
    assert console.url.startswith("https://")
    with socket.create_connection(("127.0.0.1", int(console.url.rsplit(":", 1)[1]))):
        browser = console.http(verify=ssl.create_default_context(cafile=tmp_path / "cert.pem"))
        assert "Secure" in browser.get(console.link).headers["set-cookie"]
        assert browser.get("/").status_code == 200
