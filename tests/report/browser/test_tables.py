import pytest

from tests.report.samples import AWKWARD


def table(page, title):
    return page.locator(f"xpath=//main/div[div/h3='{title}']")


def first_column(box, top):
    """Its first cells, once the first is `top`."""
    box.locator("tbody tr:first-child td:first-child").get_by_text(top, exact=True).first.wait_for()
    return box.locator("tbody tr:nth-child(-n + 12) td:first-child").all_text_contents()


@pytest.mark.parametrize(("title", "count"), [("Short", 12), ("Long", 1200)])
def test_a_heading_sorts_all_rows_up_down_and_back(page_of, title, count):
    box = table(page_of("tables"), title)
    own = [f"cam-{1200 - at}" for at in range(count)]
    by_cost = [own[at] for at in sorted(range(1, count), key=lambda at: (7 * at) % 1202)]
    dearest = by_cost[::-1][:5]
    for top in (by_cost[:5], dearest, own[:5]):
        box.locator("th").last.click()
        assert first_column(box, top[0])[:5] == top


def test_names_sort_by_their_numbers(page_of):
    box = table(page_of("tables"), "Long")
    heading = box.locator("th").first
    heading.click()
    assert first_column(box, AWKWARD[0])[9:] == ["cam-8", "cam-9", "cam-10"]
    heading.click(click_count=2)


def test_a_cut_table_says_so_and_its_search_finds_any_row(page_of):
    box = table(page_of("tables"), "Long")
    rows = box.locator("tbody tr:visible")
    assert (rows.count(), box.locator(".count").inner_text()) == (18, "Showing 18 of 1,202 rowsShow 500")
    box.locator("button").click()
    assert (rows.count(), box.locator("tfoot").inner_text()) == (500, "… and 702 more rows")
    for query, first, found in [
        ("CAM -1199", "cam-1199", "1"),
        ("cam", "cam\xa0*", "1,201"),
        ("<img", AWKWARD[0], "1"),
    ]:
        box.locator("input").fill(query)
        box.locator(".count", has_text=f"Found {found} of 1,202 rows").wait_for()
        assert rows.first.locator("td").first.text_content() == first
    box.locator("input").fill("")
    box.locator(".count", has_text="Showing 18").wait_for()


def test_a_search_for_a_points_values_finds_that_point_first(page_of):
    box = table(page_of("tables"), "Points")
    for query, keys in {"50 150": "50 150 *", "150 50": "150 50", "1500, 1,500": "1,500 1,500"}.items():
        box.locator("input").fill(query)
        assert " ".join(box.locator("tbody tr").first.inner_text().split()) == f"{keys} 0.15"


def test_notices_follow_the_first_table(page_of):
    assert page_of("tables").locator("main > .table:first-child + .notice").inner_text() == "A notice."


def test_on_a_phone_names_stay_whole_and_keys_in_view(page_of):
    page = page_of("tables")
    desk = page.viewport_size
    page.set_viewport_size(desk | {"width": 390})
    page.evaluate("new Promise(requestAnimationFrame)")  # the page hears of its size before that
    names = table(page, "Names").locator("td .name")
    assert names.evaluate_all("names => names.map(name => name.getClientRects().length)") == [1, 1]
    box = table(page, "Wide")
    box.locator(".scroll").evaluate("it => it.scrollLeft = 9999")
    cells = box.locator("tr.best td").evaluate_all(
        "all => all.map(it => it.getBoundingClientRect().toJSON())"
    )
    edges = [
        0,
        *(edge for cell in (*cells[:3], cells[-1]) for edge in (cell["left"] + 1, cell["right"])),
        390,
    ]
    del edges[-3]  # the last column may pass under the keys
    page.set_viewport_size(desk)
    assert edges == sorted(edges)


def test_assign_opens_with_a_search_that_says_why_a_device_is_unplaced(page_of):
    page = page_of("assign")
    assert page.locator("h3").first.inner_text() == "Find a device"
    page.locator("input[type=search]").first.fill("big")
    [row] = table(page, "Find a device").locator("tbody tr").all_inner_texts()
    assert "memory" in row
