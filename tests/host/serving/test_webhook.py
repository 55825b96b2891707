"""The webhook, against a receiver on loopback."""

import json
from contextlib import closing
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from host.serving.config import WebhookTable
from host.serving.entry import Entry
from host.serving.webhook import Webhook
from tools.rigs.serving import Receiver, eventually


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("host.serving.webhook.FIRST_RETRY_S", 0.01)


def event(label="dog", source="Hall", end=None):
    return Entry(1_772_366_400_000_000, source, label, "pc", 1, 2.0, end, 0.93, -20.0).record()


def hook(receiver, **settings):
    return closing(Webhook(WebhookTable(url=receiver.url, **settings)))


def test_it_posts_the_starts_that_were_asked_for_as_json():
    with Receiver() as receiver, hook(receiver, labels=["dog"], sources=["Hall"], token="t0ken") as webhook:
        for record in (event("cat"), event(source="Porch"), event(end=3.0), event()):
            webhook.publish(record)
        post = receiver.next()
    assert json.loads(post.body) == {**event(), "late": False}
    assert (post.headers["Content-Type"], post.headers["Authorization"]) == (
        "application/json",
        "Bearer t0ken",
    )
    assert receiver.posts.empty()


def test_ntfy_gets_words_and_an_alarm_is_urgent():
    with Receiver() as receiver, hook(receiver, format="ntfy") as webhook:
        webhook.publish(event("smoke_alarm", "Küche"))
        webhook.publish(event("猫&priority=5"))
        alarm, cat = receiver.next(), receiver.next()
    assert parse_qs(urlsplit(alarm.path).query) == {"title": ["Smoke alarm"], "priority": ["urgent"]}
    assert alarm.body.decode() == f"Küche, {datetime.fromtimestamp(1_772_366_400):%a %H:%M:%S}, 93% sure"
    assert parse_qs(urlsplit(cat.path).query) == {"title": ["猫&priority=5"]}


def test_it_tries_again_until_the_receiver_takes_the_event(caplog, monkeypatch):
    monkeypatch.setattr("host.serving.webhook.PATIENCE_S", 1)
    with Receiver(503, None, 429) as receiver, hook(receiver) as webhook:
        webhook.publish(event())
        assert [json.loads(receiver.next().body)["label"] for _ in range(4)] == ["dog"] * 4
        eventually(lambda: "works again" in caplog.text)
    assert "status 503" in caplog.text
    assert "secret-topic" not in caplog.text


@pytest.mark.parametrize("status", [302, 404])
def test_a_refusal_is_reported_and_a_redirect_is_not_followed(status, caplog):
    with Receiver(status) as receiver, hook(receiver) as webhook:
        webhook.publish(event("dog"))
        webhook.publish(event("cat"))
        posts = [receiver.next(), receiver.next()]
    assert [(post.path, json.loads(post.body)["label"]) for post in posts] == [
        ("/secret-topic", "dog"),
        ("/secret-topic", "cat"),
    ]
    assert f"refuses events with status {status}" in caplog.text


def test_after_an_outage_news_goes_first_and_the_rest_is_marked_late(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("host.serving.webhook.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr("host.serving.webhook.FIRST_RETRY_S", 60)
    with Receiver(500) as receiver, hook(receiver) as webhook:
        webhook.publish(event("dog"))
        eventually(lambda: webhook.trouble)
        now[0] = 100
        webhook.publish(event("smoke_alarm"))
        bodies = [json.loads(receiver.next().body) for _ in range(3)]
    assert [(body["label"], body["late"]) for body in bodies[1:]] == [("smoke_alarm", False), ("dog", True)]


def test_a_receiver_that_never_answers_holds_up_nobody_and_what_it_missed_is_told(caplog):
    with Receiver(None) as receiver:
        webhook = Webhook(WebhookTable(url=receiver.url))
        for _ in range(1500):
            webhook.publish(event())
        webhook.close(0)
    assert "never got 1500 events" in caplog.text
