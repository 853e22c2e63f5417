"""What the charts and the table say of experiments with seeds, NaN, long names and many metrics."""

import re
import struct
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import LONG_CHOICES, LONG_NAMES, points, ranges
from tests.harness import wait_for

pytestmark = pytest.mark.slow


def diverged(seeded):
    return {each["number"] for each in seeded.trials if each["score"] is None}


def test_every_best_on_the_page_is_that_of_hpod_best(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    number, mean = seeded.best["number"], seeded.best["spread"]["means"]["loss"]
    assert min(each["score"] for each in seeded.trials if each["score"]) < seeded.best["score"] < mean
    expect(page.locator(".tile").first).to_contain_text(f"{mean:.6g}Trial {number}")
    assert tab.plot("progress").evaluate("p => p.data[0].y.at(-1)") == mean
    assert points(tab.plot("progress"))[number][1] == mean
    expect(page.locator("#curves .legend")).to_contain_text(f"best, trial {number}")
    page.get_by_role("button", name="mean loss").click()
    assert tab.numbers()[0] == number
    row = page.locator("#trials tbody tr").first
    expect(row).to_contain_text(re.compile(f"best.*{mean:.5g}{seeded.best['score']:.5g}"))


def test_the_page_opens_with_hpod_explain_and_marks_the_baseline_everywhere(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    told = seeded.box.json("explain", seeded.name)
    expect(page.locator("#explanation li")).to_have_text([each.replace("`", "") for each in told["lines"]])
    assert told["importance"]
    shares = [f"{name}{round(100 * share)}%" for name, share in told["importance"].items()]
    expect(page.locator("#importance .share")).to_have_text(shares)

    baseline = {each["number"] for each in seeded.trials if each["baseline"]}
    stars = "p => p.data.filter(t => t.marker?.symbol == 'star').flatMap(t => t.customdata)"
    assert 0 in baseline and set(tab.plot("progress").evaluate(stars)) == baseline
    tab.plot("curves")
    for card in ("progress", "curves", "parallel"):
        expect(page.locator(f"#{card} .legend")).to_contain_text("baseline")
    # Its value here is 0, which lies outside the space and off a logarithmic scale.
    plot = tab.plot("parameters")
    assert set(plot.evaluate(stars)) == baseline and plot.evaluate("p => p.layout.xaxis.type") == "log"
    expect(plot.locator(".xtick").first).to_have_text("0")
    page.get_by_label("Find in").fill("baseline")
    assert set(tab.numbers()) == baseline
    page.get_by_role("link", name="0", exact=True).click()
    expect(page.locator(".heading .tag")).to_have_text("baseline")


def test_the_fronts_tooltips_and_sorting_use_the_means(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.paired}?objective=size")
    means = {each["number"]: each["spread"]["means"] for each in seeded.pairs}
    edge = tab.plot("front").evaluate("p => p.data.at(-1)")
    assert edge["customdata"]
    for number, x, text in zip(edge["customdata"], edge["x"], edge["text"], strict=True):
        assert x == means[number]["size"] and f"size: {x:.5g} (mean of 2 seeds" in text
    assert tab.numbers() == sorted(means, key=lambda number: (means[number]["size"], number))
    page.get_by_role("button", name="mean loss").click()
    shown = [means[number]["loss"] for number in tab.numbers()]
    assert shown == sorted(shown)


def test_trials_that_gave_nan_are_drawn_and_the_legend_names_only_what_is(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    lost = diverged(seeded)
    assert lost
    for card in ("progress", "curves", "parameters"):
        plot = tab.plot(card)
        assert set(points(plot, strip=True)) == lost
        expect(plot.locator(".y2tick")).to_have_text("NaN")
    expect(page.locator("#parallel .legend")).to_contain_text("NaN")
    expect(page.locator("#progress .legend")).to_contain_text(f"{len(lost)} diverged")

    page.get_by_label("Find in").fill("nan")
    assert set(tab.numbers()) == lost
    page.get_by_label(f"Select trial {min(lost)}", exact=True).check()
    tab.plot("curves")
    expect(page.locator("#curves .legend")).to_have_text("NaN or infinite")
    expect(page.locator("#progress .legend")).to_have_text(f"{len(lost)} diverged")


def test_long_names_and_choices_stay_apart(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    on_axis = page.get_by_label("Filter by checkpoint").locator(".tick")
    expect(on_axis).to_have_count(len(LONG_CHOICES))
    in_chart = tab.plot("parameters", 3).locator(".xtick")
    for labels in (on_axis.all_text_contents(), in_chart.all_text_contents()):
        assert len(set(labels)) == len(LONG_CHOICES) and max(map(len, labels)) < 25
    names = page.locator(".axis .name").all_text_contents()
    assert "encoder" in names[0] and "decoder" in names[1] and len(names[0]) < len(LONG_NAMES[0])
    texts = page.locator(".axis .name, .share > span, #trials th button, #trials td:not(.why)")
    assert texts.evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth + 1).length") == 0


def test_a_brush_snaps_to_whole_numbers_and_is_open_at_the_ends(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    depth = page.get_by_label("Filter by depth")
    tab.drag(depth, (0.5, 0.3), (0.5, 0.7))
    expect(depth).to_have_attribute("aria-valuetext", "2 to 4")
    inside = sum(2 <= each["params"]["depth"] <= 4 for each in seeded.trials)
    expect(page.locator("#trials .count")).to_contain_text(f"{inside} of")
    depth.press("ArrowUp")
    expect(depth).to_have_attribute("aria-valuetext", "3 or more")
    depth.press("Shift+ArrowDown")
    expect(depth).to_have_attribute("aria-valuetext", "3 to 4")


def test_a_double_click_only_resets_the_zoom_and_back_restores_zoom_and_scroll(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    plot = tab.plot("parameters")
    whole = ranges(plot)
    reset = page.get_by_role("button", name="Reset zoom")

    def zoom_out():
        plot.press("-")
        expect(reset).to_be_visible()
        return ranges(plot)

    zoom_out()
    page.clock.install()
    plot.locator(".point").last.hover(force=True)
    expect(plot.locator(".hovertext")).to_be_visible()
    page.mouse.dblclick(*tab.middle(plot.locator(".point").last))
    page.clock.run_for(2000)
    expect(reset).to_be_hidden()
    assert "/trials/" not in page.url and ranges(plot) == whole

    zoomed = zoom_out()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0 and zoomed != whole
    page.mouse.move(*tab.middle(plot.locator(".point").last))
    expect(plot.locator(".hovertext")).to_be_visible()
    page.mouse.click(*tab.middle(plot.locator(".point").last))
    expect(page.locator("h1")).to_contain_text("/ Trial")
    assert page.evaluate("scrollY") == 0
    page.evaluate("history.back()")
    expect(reset).to_be_visible()
    assert page.evaluate("scrollY") == pytest.approx(scrolled, abs=25)
    assert ranges(plot) == zoomed


def test_find_takes_what_the_table_shows(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    row = page.locator("#trials tbody tr").first
    number = seeded.best["number"]
    expect(row).to_contain_text("best")

    def found(text):
        page.get_by_label("Find in").fill(text)
        return tab.numbers()

    for shown in filter(None, row.locator("td.number").all_inner_texts()):
        assert number in found(f"{shown} confirms"), shown
    assert found("trial 3") == found("#3") == [3]
    assert found("3")[0] == 3
    assert found("Completed best") == [number]
    assert found("stopped") == []


def test_any_metric_can_be_a_column_and_selected_trials_show_where_they_differ(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")
    page.get_by_text("Metrics: 8 of 60").click()
    page.get_by_label("m59").check()
    expect(page.locator("#trials tbody tr").first).to_contain_text("5900")
    page.reload()
    expect(page.locator("#trials tbody tr").first).to_contain_text("5900")

    one = seeded.best
    same_depth = (each for each in seeded.trials if each["params"]["depth"] == one["params"]["depth"])
    other = next(each for each in same_depth if each["params"] != one["params"])
    page.evaluate(f"location.hash += '&selected={one['number']},{other['number']}'")
    differing = [name for name, value in one["params"].items() if other["params"][name] != value]
    expect(page.locator("#comparison tbody").first.locator("th")).to_have_text(differing)
    expect(page.locator("#comparison .note")).to_contain_text(f"depth = {one['params']['depth']}")


def test_charts_can_be_downloaded(seeded, tab):
    page = tab.open(seeded.site, f"/experiments/{seeded.name}")

    def download(format, chart):
        with page.expect_download() as started:
            page.get_by_label(f"Download as {format}: {chart}").click()
        assert re.fullmatch(
            rf"{seeded.name}-{chart.replace(' ', '-')}\.{format.lower()}", started.value.suggested_filename
        )
        return started.value.path().read_bytes()

    tab.plot("curves")
    picture = download("PNG", "Learning curves")
    assert picture.startswith(b"\x89PNG") and struct.unpack(">II", picture[16:24]) == (1600, 900)
    best = f"best, trial {seeded.best['number']}"
    charts = {"Learning curves": best, "Parallel coordinates": "depth", "Importance": "importance for loss"}
    for chart, text in charts.items():
        assert text in ElementTree.fromstring(download("SVG", chart)).itertext()


def test_on_a_phone_the_trial_column_stays_and_a_swipe_scrolls(seeded, phone):
    page = phone.open(seeded.site, f"/experiments/{seeded.name}")
    link = page.locator("#trials tbody a").first
    before = link.bounding_box()["x"]
    assert page.locator("#trials .scroll").evaluate("e => (e.scrollLeft = 500, e.scrollLeft)") == 500
    assert link.bounding_box()["x"] == pytest.approx(before, abs=1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if page.context.browser.browser_type.name != "chromium":
        return  # Playwright can swipe only through Chromium's own protocol
    fingers = page.context.new_cdp_session(page)
    for element in (phone.plot("progress"), page.get_by_label("Filter by model.encoder")):
        element.evaluate("e => e.scrollIntoView({block: 'center'})")
        x, y = phone.middle(element)
        top = page.evaluate("scrollY")
        for kind, dy in (("touchStart", 0), ("touchMove", 30), ("touchMove", 60), ("touchMove", 90)):
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - dy}]})
        fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        wait_for(lambda top=top: page.evaluate("scrollY") > top + 30, "the page to scroll")
    assert page.get_by_role("button", name="Reset zoom").count() == 0 and "brush" not in page.url


def test_hpod_run_writes_a_report_that_prints_with_all_its_charts(seeded, tab):
    page = tab.page
    page.goto(
        (seeded.box.project / "hpod-results" / seeded.name / "report.html").as_uri(), wait_until="commit"
    )
    expect(page.locator("#progress .point").first).to_be_attached()
    drawn = """() => {
        dispatchEvent(new Event("beforeprint"));
        return [...document.querySelectorAll("#parameters .chart")].map((e) => !!e.querySelector(".point"));
    }"""
    assert page.evaluate(drawn) == [True] * 4
    assert page.evaluate("scrollY") == 0
