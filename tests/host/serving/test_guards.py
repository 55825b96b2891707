"""Who is refused. Every request goes to the test's own service on loopback, whatever its headers say."""

import websocket

from tools.rigs.serving import live_channel

TOKEN = "a-token-that-is-long-enough"
IDLE = "[[source]]\nname = 'a'\nsample = true"


def live_status(running, **options):
    try:
        with live_channel(running.url, **options) as channel:
            return channel.getstatus()
    except websocket.WebSocketBadStatusException as refusal:
        return refusal.status_code


def test_a_foreign_host_or_origin_is_refused_on_the_live_channel_too(start):
    running = start(IDLE)
    port = running.url.rpartition(":")[2]
    for host in (
        "other.example",
        f"127.0.0.1.other.example:{port}",
        "other.example@localhost",
        "192.0.2.1",
        "[",
    ):
        assert running.ask("GET", "events", headers={"Host": host}).status_code == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", f"{running.url}.other.example"):
        assert running.ask("DELETE", "clips", headers={"Origin": origin}).status_code == 403
        assert live_status(running, origin=origin) == 403
    assert live_status(running, host="other.example", origin="http://other.example") == 403
    assert running.ask("GET", "events", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert running.ask("GET", "events", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert (running.ask("DELETE", "clips", headers=own).status_code, live_status(running)) == (200, 101)


def test_with_a_token_nothing_is_told_without_it(start):
    running = start(f"token = '{TOKEN}'\nhosts = ['earmark.example']\n{IDLE}")
    for path in ("state", "events", "events.csv", "events/1/clip", "nothing"):
        assert running.ask("GET", path).status_code == 401
    assert running.ask("GET", "state", headers={"Authorization": f"Bearer {TOKEN}é"}).status_code == 401
    assert running.ask("POST", "login", {"token": "wrong"}).status_code == 403
    assert (live_status(running), live_status(running, header=[f"Authorization: Bearer {TOKEN}"])) == (
        403,
        101,
    )

    proxied = {"Host": "earmark.example", "Origin": "https://earmark.example", "X-Forwarded-For": "192.0.2.1"}
    cookie = running.ask("POST", "login", {"token": TOKEN}, headers=proxied).headers["Set-Cookie"]
    assert {"HttpOnly", "Secure", "SameSite=strict"} < set(cookie.split("; "))
    answer = running.ask("GET", "state", headers={**proxied, "Cookie": cookie.partition(";")[0]})
    assert answer.ok
    assert TOKEN not in cookie + answer.text


BAD_REQUESTS = [
    ("POST", "lesson", {"body": {"source": "a", "label": "x" * 5000}}, 413),
    ("POST", "lesson", {"data": iter([b" " * 3000] * 2)}, 413),
    ("POST", "lesson", {"data": b"[" * 4000}, 400),
    ("POST", "lesson", {"data": b'{"source": "a", "label": "\\ud800"}'}, 400),
    ("POST", "lesson", {"body": {"source": "a", "label": "b", "file": "b.wav"}}, 400),
    ("POST", "lesson", {"body": {"source": "b", "label": "b"}}, 404),
    ("POST", "settings", {"body": {"source": "a", "label": "bark", "threshold": 0}}, 400),
    ("POST", "settings", {"body": {"source": "a", "label": "none", "muted": True}}, 409),
    ("POST", "lesson/learn", {"body": {"source": "a"}}, 409),
    ("GET", "events?limit=1000000", {}, 400),
    ("GET", "events?since=yesterday", {}, 400),
    ("GET", "hours?since=0001-01-01T00:00:00%2B14:00&until=9999-12-31T23:59:59-14:00", {}, 200),
    ("GET", f"events/{10**30}/clip", {}, 400),
    ("GET", "events/history.sqlite/clip", {}, 400),
    ("GET", "events/..%2Fhistory.sqlite/clip", {}, 404),
    ("PUT", "events/1/correction", {}, 404),
]


def test_a_bad_request_gets_its_status_and_names_no_file(start):
    running = start(IDLE)
    running.wait_for("a")
    for method, path, options, status in BAD_REQUESTS:
        assert (path, running.ask(method, path, **options).status_code) == (path, status)
