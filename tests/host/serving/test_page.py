"""Each job of the page, done in Chromium as a user would."""

import csv
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from host.serving.entry import Entry, first_key_at
from tests.support.notes import chord
from tools.rigs.serving import PATIENCE_S, chromium, eventually

BARK, RAIN = chord(2, seconds=0.5, pause_s=1), chord(12, seconds=0.5, pause_s=1)
MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """No script may fail, and nothing may be asked of another host."""
    context = browser.new_context(locale="en-GB", timezone_id="Asia/Kolkata", reduced_motion="reduce")
    context.set_default_timeout(PATIENCE_S * 1000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )

    def open_view(running, view=""):
        page.goto(f"{running.url}/#{view}")
        return page

    yield open_view
    context.close()
    assert not faults


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def shows_a_loud_sound(page):
    """Only the bright end of the spectrogram's palette has much green."""
    return page.locator("canvas").evaluate(
        """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
            .some((value, index) => index % 4 == 1 && value > 180)"""
    )


def brightness(element, style):
    """Relative luminance, as WCAG defines it."""
    colour = element.evaluate(f"element => getComputedStyle(element).{style}")
    red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


def test_the_live_view_shows_the_sound_and_an_alert_that_needs_no_colour(start, camera, visit):
    running = start(Hall=camera)
    page = visit(running)
    card, headline, stage = (
        page.get_by_role("article", name="Hall"),
        page.locator("#headline"),
        page.locator("#stage"),
    )
    expect(headline).to_have_text("Listening")
    assert not shows_a_loud_sound(page)
    camera.play(chord(2, seconds=60))
    expect(headline).to_have_text("Bark")
    expect(page).to_have_title("Bark · Earmark")
    expect(card).to_contain_text(re.compile(r"Listening.*Level−\d+ dBBark\d+%"))
    expect(page.locator("#recent li")).to_contain_text("going on")
    eventually(lambda: shows_a_loud_sound(page))
    assert "hunter2" not in page.content()
    assert headline.bounding_box()["height"] > 100
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        ground = brightness(stage, "backgroundColor")
        for other in (brightness(headline, "color"), brightness(page.locator("body"), "backgroundColor")):
            assert max(ground, other) / min(ground, other) > 7
    button(page, "Dismiss").click()
    expect(headline).to_have_text("Listening")

    camera.status = 503
    expect(headline).to_have_text("Not listening")
    expect(card).to_contain_text("No sound comes")
    running.stop()
    expect(headline).to_have_text("Not connected")


def test_wrong_and_this_is_teach_at_once_and_can_be_undone_by_keyboard(start, camera, visit):
    running = start(Hall=camera)
    page = visit(running)
    running.hear(camera, BARK)
    row = page.locator("#recent li").last
    button(row, "Wrong").press("Enter")
    expect(button(row, "Undo")).to_be_focused()
    assert running.hear(camera, BARK, RAIN)["label"] == "rain"
    assert [event["label"] for event in running.get("events")] == ["rain", "bark"]

    page.keyboard.press("Enter")
    expect(button(row, "Wrong")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.type(f"{MARKUP}\n")
    expect(row).to_contain_text(f"Bark{MARKUP}")
    assert running.hear(camera, BARK)["label"] == MARKUP
    expect(page.locator("#headline")).to_have_text(MARKUP)

    page.get_by_role("link", name="Sounds").press("Enter")
    expect(page.get_by_role("switch", name=MARKUP)).to_be_checked()
    expect(page.locator("main img")).to_have_count(0)
    button(page.locator("#corrections"), "Undo").press("Enter")
    expect(page.get_by_role("switch")).to_have_count(2)
    assert running.hear(camera, BARK)["label"] == "bark"


def test_muting_thresholds_and_a_lesson_on_a_phone_while_the_live_view_runs(start, camera, visit):
    running = start(Hall=camera)
    page = visit(running, "sounds")
    page.set_viewport_size(PHONE)

    def settings():
        return {one["label"]: (one["muted"], one["threshold"]) for one in running.source("Hall")["labels"]}

    page.get_by_role("switch", name="Rain").uncheck()
    page.get_by_role("slider", name="Threshold of Bark").fill("85")
    eventually(lambda: settings() == {"bark": (False, 0.85), "rain": (True, 0.6)})
    button(page, "Reset Bark").click()
    expect(page.get_by_role("slider", name="Threshold of Bark")).to_have_value("60")

    ring = chord(22, 26, seconds=0.5, pause_s=0.8)
    page.get_by_label("Its name").fill("kettle")
    button(page, "Start").click()
    expect(page.locator("#lesson-news")).to_contain_text("Listening for Kettle")
    assert not shows_a_loud_sound(page)
    camera.play(chord(seconds=0.5), ring, ring, ring, ring)
    eventually(lambda: shows_a_loud_sound(page))
    expect(page.locator("#lesson-news")).to_contain_text("That is enough")
    eventually(lambda: camera.is_quiet)
    button(page, "Learn it").click()
    expect(page.locator("#toast")).to_contain_text("Learned Kettle")
    running.hear(camera, RAIN, ring)
    expect(page.locator("#headline")).to_have_text("Kettle")
    assert {event["label"] for event in running.get("events")} == {"kettle"}

    button(page, "Forget Kettle").click()
    button(page.get_by_role("dialog"), "Forget").click()
    expect(page.get_by_role("switch")).to_have_count(2)
    for view in ("Live", "History", "Sounds"):
        page.get_by_role("link", name=view).click()
        expect(page.locator(f"#{view.lower()}-view")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_history_is_filtered_plotted_paged_and_exported(start, camera, visit):
    running = start(Hall=camera)
    now = datetime.now(UTC)
    for hours, source, label, count in (
        (2, "Hall", "dog", 60),
        (5, "Porch", "dog", 3),
        (100, "Porch", "cat", 2),
    ):
        key = first_key_at(now - timedelta(hours=hours))
        for number in range(count):
            running.service.history.save(Entry(key + number, source, label, "pc", 1, 2.0, 3.5, 0.9, -20.0))
    page = visit(running, "history")
    rows, total, bars = page.locator("#past li"), page.locator("#total"), page.locator("#plot button:enabled")
    expect(total).to_have_text("63 events")
    expect(rows).to_have_count(50)
    button(page, "Show older").click()
    expect(rows).to_have_count(63)
    expect(bars).to_have_count(2)
    expect(bars.last).to_have_accessible_name(re.compile(r":00: 60 events$"))

    bars.last.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(total).to_have_text("3 events")
    page.get_by_role("combobox", name="Time").select_option("All")
    expect(total).to_have_text("65 events")
    page.get_by_role("combobox", name="Source").select_option("Porch")
    expect(rows).to_have_count(5)
    page.get_by_role("combobox", name="Sound").select_option("Cat")
    expect(rows).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    exported = csv.DictReader(download.value.path().read_text().splitlines())
    assert [(row["source"], row["label"]) for row in exported] == [("Porch", "cat")] * 2


def test_after_signing_in_a_clip_is_played_and_deleted(start, camera, visit, own_home):
    token = "a-token-that-is-long-enough"
    running = start(f"token = '{token}'\nclips = {{ enabled = true, after_s = 1 }}", Hall=camera)
    page = visit(running, "history")
    page.get_by_label("Token").fill("a guess")
    button(page, "Sign in").click()
    expect(page.get_by_role("dialog")).to_contain_text("That is not the token")
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()
    expect(page.locator("#headline")).to_have_text("Listening")

    camera.play(BARK, RAIN)
    expect(button(page, "Play the clip")).to_have_count(2)
    button(page, "Play the clip").first.click()
    eventually(lambda: page.locator("audio").evaluate("audio => audio.currentTime") > 0)
    button(page, "Delete the clip").last.click()
    expect(page.locator("#clip-use")).to_contain_text("1 clip,")
    button(page, "Delete all clips").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(button(page, "Delete the clip")).to_have_count(0)
    assert not list(own_home.rglob("*.wav"))
