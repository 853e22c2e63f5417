"""The views of experiments that have ended."""

import json
import re
import tarfile

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import MARKUP, Site, points

pytestmark = pytest.mark.slow
in_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


@in_chromium
def test_the_list_leads_to_the_search(ended, tab):
    page, best = tab.open(ended.site, "/"), ended.best
    row = page.get_by_role("row").filter(has_text=ended.tuned)
    expect(row).to_contain_text(re.compile(f"completed.*24 / 24.*{best['score']:.5g}"))
    assert "token" not in page.url
    row.get_by_role("link", name=ended.tuned).press("Enter")
    expect(page.locator(".tile").first).to_contain_text(f"Trial {best['number']}")
    saved = sum(9 - each["step"] for each in ended.trials if each["state"] == "stopped")
    expect(page.locator(".tile").last).to_contain_text(f"{saved} steps")
    expect(page.locator("#importance .share").first).to_contain_text("lr")

    line = tab.plot("progress").evaluate("p => p.data[0]")
    assert line["y"] == sorted(line["y"], reverse=True) and line["y"][-1] == best["score"]
    assert line["x"] == sorted(line["x"]) and line["x"][0] > 0
    curves = tab.plot("curves")
    assert curves.evaluate("p => p.layout.shapes.map(each => each.x0)") == [1, 3]
    assert curves.evaluate("p => p.data.at(-1).y.at(-1)") == best["score"]
    page.get_by_label("Metric", exact=True).select_option("accuracy")
    expect(curves.locator(".ytitle")).to_have_text("accuracy")
    assert curves.evaluate("p => p.data.at(-1).y.at(-1)") == 0.9

    plots = [tab.plot("parameters", index) for index in range(3)]
    assert [each.evaluate("p => p.layout.xaxis.type") for each in plots] == ["log", "linear", "linear"]
    scored = [each for each in ended.trials if each["score"]]
    assert points(plots[0]) == {each["number"]: (each["params"]["lr"], each["score"]) for each in scored}
    assert set(points(plots[2])) == {each["number"] for each in scored if "momentum" in each["params"]}
    plots[0].locator(".point").last.click(force=True)
    expect(page.locator("h1")).to_contain_text("/ Trial")
    assert all(each.startswith((ended.site.origin, "data:")) for each in tab.requests)


@in_chromium
def test_brushing_sorting_and_paging_by_mouse_and_keyboard_are_kept_in_the_address(ended, tab):
    page, params = tab.open(ended.site, f"/experiments/{ended.tuned}"), [t["params"] for t in ended.trials]
    by_lr = sorted(range(24), key=lambda number: params[number]["lr"])
    expect(page.locator("#trials .count")).to_have_text("24 trials")
    assert tab.numbers()[0] == ended.best["number"]
    page.get_by_role("button", name="lr", exact=True).press("Enter")
    assert tab.numbers() == by_lr[:15]
    page.get_by_role("button", name="Next").click()
    assert tab.numbers() == by_lr[15:]

    tab.drag(page.get_by_label("Filter by lr"), (0.5, 0.5), (0.5, 1.05))
    middle = (params[by_lr[0]]["lr"] * params[by_lr[-1]]["lr"]) ** 0.5
    low = [number for number in by_lr if params[number]["lr"] <= middle]
    assert tab.numbers() == low[:15]
    kind = page.get_by_label("Filter by kind")
    kind.press("ArrowDown")
    page.keyboard.press("ArrowUp")
    expect(kind).to_have_attribute("aria-valuetext", "sgd")
    both = [number for number in low if params[number]["kind"] == "sgd"]
    assert both and tab.numbers() == both
    page.get_by_label(f"Select trial {both[0]}", exact=True).press("Space")

    page.reload()
    expect(page.locator("#trials .count")).to_have_text(f"{len(both)} of 24 trials match")
    assert tab.numbers() == both
    expect(page.get_by_label(f"Select trial {both[0]}", exact=True)).to_be_checked()
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_label("Find in").fill("UNDERFLOW")
    assert tab.numbers() == [5]


def test_a_trial_shows_its_configuration_checkpoint_output_and_reasons(ended, tab, tmp_path):
    trials = f"/experiments/{ended.tuned}/trials"
    page = tab.open(ended.site, f"{trials}/{ended.best['number']}")
    assert tab.plot("curves").evaluate("p => p.data[0].x") == list(range(1, 10))
    assert page.locator(".log").inner_text().splitlines() == [f"step {each} ✓" for each in range(1, 10)]
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert json.loads(copied) == ended.best["config"] and '"decay": 1.0' in copied
    with page.expect_download() as download:
        page.get_by_role("button", name="Download checkpoint").click()
    folder = tmp_path / "checkpoint"
    ended.box.hpod("best", ended.tuned, "--checkpoint", folder)
    with tarfile.open(download.value.path()) as archive:
        got = {
            each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive if each.isfile()
        }
    assert got and all((folder / name).read_bytes() == content for name, content in got.items())

    stopped = next(each for each in ended.trials if each["state"] == "stopped")
    page.evaluate(f"location.hash = '{trials}/{stopped['number']}'")
    expect(page.locator(".notice")).to_contain_text(f"Stopped early: {stopped['reason']}")
    page.evaluate(f"location.hash = '{trials}/5'")
    expect(page.locator(".notice")).to_contain_text(re.compile("Failed: .*underflowed.*Attempt 2 began"))
    assert page.locator(".notice").inner_text().count("underflowed") == 1
    expect(page.locator("#attempts tbody tr")).to_have_count(2)
    expect(page.locator("details[open] pre")).to_contain_text("train.py")
    page.evaluate(f"location.hash = '{trials}/99'")
    expect(page.locator(".empty")).to_contain_text("has no trial 99")
    tab.excuse_failed_requests()


def test_a_download_that_fails_says_why(ended, tab, tmp_path):
    (tmp_path / "cache").write_text("a file, where a folder is needed")
    site = Site(ended.box, env={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    page = tab.open(site, f"/experiments/{ended.tuned}/trials/{ended.best['number']}")
    page.get_by_role("button", name="Download checkpoint").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Could not download.*Not a directory"))
    page.close()
    site.process.stop()
    tab.excuse_failed_requests()


def check_that_markup_stays_text(tab):
    page, front = tab.page, tab.plot("front")
    expect(front.locator(".xtitle")).to_contain_text("<b>%{x}&amp;")
    front.locator(".point").last.hover(force=True)
    expect(front.locator(".hovertext")).to_contain_text("constructor: ")
    ticks = tab.plot("parameters", 1).locator(".xtick").all_text_contents()
    assert ticks[0].startswith("</") and ticks[1:] == ["true", '"true"']
    expect(page.locator(".axis .name").first).to_contain_text("<b>%{x}&amp;")
    page.get_by_role("link", name="0", exact=True).click()
    expect(page.locator(".notice")).to_contain_text(MARKUP)
    expect(page.locator(".log")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


@in_chromium
def test_the_pareto_front_with_names_that_look_like_markup(ended, tab):
    page = tab.open(ended.site, f"/experiments/{ended.traded}")
    front = sorted(each["number"] for each in ended.box.json("trials", ended.traded, "--pareto"))
    assert sorted(tab.plot("front").evaluate("p => p.data.at(-1).customdata")) == front
    page.get_by_label("Show", exact=True).select_option("front")
    assert sorted(tab.numbers()) == front
    page.get_by_label("Show", exact=True).select_option("all")
    check_that_markup_stays_text(tab)


@in_chromium
def test_the_theme_follows_the_system_until_one_is_chosen(ended, tab):
    page = tab.open(ended.site, f"/experiments/{ended.tuned}/fleet")
    paper = tab.plot("timeline").locator(".main-svg").first
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(paper).to_have_css("background-color", "rgb(24, 28, 35)")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("#timeline")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_report_is_one_file_that_needs_nothing_else(ended, tab, tmp_path):
    ended.box.hpod("export", ended.traded, tmp_path / "export")
    report = (tmp_path / "export/report.html").rename(tmp_path / "sent.html")
    page = tab.page
    page.goto(report.as_uri(), wait_until="commit")
    expect(page.locator("#trials .count")).to_have_text("10 trials")
    assert len(points(tab.plot("curves"))) == 9
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    check_that_markup_stays_text(tab)
    page.evaluate("history.back()")  # `go_back` may miss the arrival in a stock Firefox
    page.get_by_role("link", name="Fleet").click()
    assert tab.plot("timeline").evaluate("p => p.data[0].x.length") == 10
    assert {each for each in tab.requests if not each.startswith("data:")} <= {report.as_uri()}
