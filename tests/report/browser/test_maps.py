import re
import xml.etree.ElementTree as ET

import pytest

from tests.report.samples import AWKWARD

RECTANGLES = "all => all.map(it => it.getBoundingClientRect().toJSON())"


def shown(page, name):
    """A figure, in view and at its first zoom."""
    figure = page.locator(f"[data-name={name}]")
    figure.get_by_text("Reset").click()
    figure.locator("svg").evaluate("it => it.scrollIntoView({block: 'center'})")
    return figure


def rings(figure):
    return figure.locator(".ranges_marks path").evaluate_all(RECTANGLES)


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_map_stays_on_the_city_and_zooms_to_scale(page_of):
    page = page_of("maps")
    figure = shown(page, "sites")

    def measured():
        """The rings' distance and width in pixels, and that distance by the scale bar."""
        first, second = rings(figure)
        length, unit = re.search(
            r"(\d+) (k?m)$", figure.locator(".role-mark text").last.text_content()
        ).groups()
        [bar] = figure.locator(".mark-rule.role-mark line").evaluate_all(RECTANGLES)
        apart = second["x"] - first["x"]
        return apart, first["width"], apart / bar["width"] * int(length) * (1000 if unit == "km" else 1)

    text = figure.locator("svg").text_content()
    assert all(label in text for label in ("Depot", "Gate", "Existing", "New", "3 further out"))
    assert figure.locator(".layer_0_marks path").get_attribute("d").count("L") == 3
    apart, ring, apart_m = measured()
    assert apart > 150
    assert (ring, apart_m) == pytest.approx((apart / 2, 1000), rel=0.03)
    figure.get_by_text("+", exact=True).click()
    assert measured() == pytest.approx((2 * apart, apart, 1000), rel=0.03)
    before, (x, y) = rings(figure)[0]["x"], middle(figure.locator("svg").bounding_box())
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y, steps=3)
    page.mouse.up()
    assert rings(figure)[0]["x"] == pytest.approx(before + 60, abs=1)
    figure.get_by_text("Show far points").click()
    assert measured()[0] < 1
    shown(page, "sites")


def test_crowded_names_appear_as_the_map_is_zoomed_and_its_file_has_a_key(page_of, folder_of):
    assert ">27: Mast 24<" in (folder_of("maps") / "figures" / "sites.svg").read_text()
    figure = shown(page_of("maps"), "sites")

    def count():
        return len(set(figure.get_by_text(re.compile("^Mast")).all_text_contents()))

    assert 5 < count() < 25
    figure.get_by_text("+", exact=True).click(click_count=6)
    assert count() == 25
    shown(page_of("maps"), "sites")


def test_a_finger_scrolls_the_page_until_a_pinch_has_zoomed(page_of):
    page = page_of("maps", "phone")
    figure, screen = shown(page, "sites"), page.context.new_cdp_session(page)

    def gesture(*fingers):
        """Each finger goes from one offset to another, from the map's middle, and rests before it lifts."""
        x, y = middle(figure.locator("svg").bounding_box())
        for kind, share in [("touchStart", 0), *(("touchMove", part) for part in (0.3, 0.6, 0.99, 1))]:
            offsets = [start + (end - start) * share for start, end in fingers]
            points = [{"x": x + at.real, "y": y + at.imag, "id": id} for id, at in enumerate(offsets)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_timeout(150)
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def state():
        """How far the page is scrolled, and a ring's place on the page and size."""
        scrolled, ring = page.evaluate("scrollY"), rings(figure)[0]
        return scrolled, pytest.approx((ring["y"] + scrolled, ring["width"]), abs=1.5)

    scrolled, home = state()
    width = home.expected[1]
    gesture((0, -80j))
    assert (state()[0] > scrolled + 40, state()[1].expected) == (True, home)
    scrolled = state()[0]
    gesture((-30, -90), (30, 90))
    top, zoomed = state()[1].expected
    assert (zoomed, page.evaluate("visualViewport.scale")) == (pytest.approx(3 * width, rel=0.02), 1)
    gesture((0, -80j))
    assert state() == (scrolled, (top - 80, zoomed))
    gesture((-120, -20), (120, 20))
    assert state()[1].expected == home
    assert figure.locator(".zoomed").count() == 0


def test_a_tap_near_a_mark_shows_its_tooltip_until_the_next_touch(page_of):
    page = page_of("maps", "phone")
    x, y = middle(rings(shown(page, "sites"))[1])
    page.touchscreen.tap(x + 9, y + 6)
    assert page.inner_text("#vg-tooltip-element.visible") == "Gate"
    page.touchscreen.tap(3, y)
    page.locator("#vg-tooltip-element.visible").wait_for(state="detached")


def test_each_frame_of_a_replay_holds_only_its_own_losses(page_of):
    figure = shown(page_of("maps"), "replay")
    spans = ["0 s to 400 s", "400 s to 800 s", "800 s to 1 d 1:00:00", "1 d 1:00:00 to 1 d 1:06:40"]
    for policy, counts in {"a": [2, 1, 3, 1], AWKWARD[0]: [0, 2, 0, 0]}.items():
        figure.locator("select").select_option(label=policy)
        for frame, (span, count) in enumerate(zip(spans, counts, strict=True)):
            figure.locator("input").fill(str(frame))
            figure.get_by_text(span, exact=True).wait_for()
            assert figure.locator(".losses_marks path").count() == count


def test_a_replay_of_a_straight_road_plays_to_scale_and_reads_on_a_phone(page_of):
    figure = shown(page_of("maps", "phone"), "replay")
    first, second = rings(figure)
    assert first["height"] / (second["x"] - first["x"]) == pytest.approx(500 / 1000, rel=0.02)
    assert all(figure.get_by_text(label).bounding_box()["height"] >= 10 for label in ("0 s to", "x (m)"))
    before = figure.locator(".vehicles_marks path").get_attribute("d")
    figure.locator("input").fill("2")
    figure.get_by_text("Play", exact=True).click()
    figure.get_by_text("to 1 d 1:06:40").wait_for()
    figure.get_by_text("Play", exact=True).wait_for()
    assert figure.locator(".vehicles_marks path").get_attribute("d") != before


def test_a_saved_view_names_its_policy(page_of):
    page = page_of("maps")

    def saved(figure):
        with page.expect_download() as download:
            figure.get_by_text("Save this view").click()
        texts = {text.text for text in ET.parse(download.value.path()).iterfind(".//{*}text")}
        return download.value.suggested_filename, texts

    name, texts = saved(shown(page, "lost"))
    assert (name, "Lost tasks: a@b" in texts) == ("lost-tasks-a-b-view.svg", True)
    replay = shown(page, "replay")
    replay.locator("select").select_option(label=AWKWARD[0])
    replay.locator("input").fill("1")
    assert saved(replay)[1] >= {f"Replay: {AWKWARD[0]}", "400 s to 800 s"}
