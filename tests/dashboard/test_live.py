"""The page beside an experiment that is running."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.dashboard.gated import Gated
from tests.dashboard.site import Site, ranges
from tests.harness import ROOT, wait_for

pytestmark = pytest.mark.slow


def state(page):
    return page.locator(".heading .badge")


def test_updates_keep_zoom_selection_and_focus_and_the_buttons_steer(box, tab):
    # These losses span a factor of 10 from step 6 on, which turns the curves' axis logarithmic.
    site, run = Site(box), Gated(box, initial=[{"x": 0.01}, {"x": 0.9}])
    page = tab.open(site, f"/experiments/{run.name}")
    expect(page.locator(".notice")).to_contain_text(f"no worker serves the pool {box.id}")
    expect(page.locator("#progress")).to_contain_text("No trial has a score yet")
    run.worker("--cpu", "--workers", 2)

    def reached(step):
        steps = "JSON.stringify(document.querySelector('#curves .plot').data?.map(t => t.x.at(-1)))"
        wait_for(lambda: page.evaluate(steps) == f"[{step},{step}]", f"curves up to step {step}")

    reached(3)
    curves, best = tab.plot("curves"), tab.plot("progress")
    tab.drag(curves, (0.3, 0.2), (0.6, 0.6))
    best.press("+")
    expect(page.get_by_role("button", name="Reset zoom")).to_have_count(2)
    tick = page.get_by_label("Select trial 1")
    tick.press("Space")
    page.evaluate("scrollTo(0, 0)")
    zoomed = [ranges(curves), ranges(best)]
    assert 1 < zoomed[0][0] < zoomed[0][1] < 3
    assert curves.evaluate("p => p.layout.yaxis.type") == "linear"
    run.allow(6)
    reached(6)
    assert curves.evaluate("p => p.layout.yaxis.type") == "log"
    assert [ranges(curves), ranges(best)] == [pytest.approx(each) for each in zoomed]
    expect(tick).to_be_checked()
    expect(tick).to_be_focused()
    curves.press("0")
    wait_for(lambda: ranges(curves)[1] >= 6, "the whole curves")

    page.get_by_role("link", name="1", exact=True).click()
    expect(page.locator(".log")).to_contain_text("reached step 6")
    run.allow(7)
    expect(page.locator(".log")).to_have_text(
        "".join(f"reached step {each}\n" for each in range(1, 8)) + "before step 8"
    )
    page.evaluate("history.back()")  # `go_back` may miss the arrival in a stock Firefox
    expect(tick).to_be_checked()

    page.get_by_role("button", name="Pause").press("Enter")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    expect(state(page)).to_have_text("paused")
    page.get_by_role("button", name="Resume").click()
    expect(state(page)).to_have_text("running")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Keep it").click()
    assert site.data("experiment", name=run.name)["summary"]["state"] == "running"
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Cancel experiment").click()
    run.allow(10)
    expect(state(page)).to_have_text("cancelled")

    run.allow(50)
    page.get_by_role("link", name="0", exact=True).click()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"stored code.*hpod retry {run.name} 0"))
    page.get_by_role("button", name="Retry with the stored code").click()
    expect(state(page)).to_have_text("completed")
    assert box.json("show", run.name, 0)["step"] == 50


def test_the_page_stays_true_through_new_bests_a_pause_a_stall_and_a_namesake(box, tab):
    site = Site(box)
    run = Gated(box, trials=2)
    run.worker("--cpu", "--workers", 2)
    page = tab.open(site, f"/experiments/{run.name}")
    expect(page.locator("#trials td:nth-child(5)")).to_have_text(["3", "3"])
    expect(page.locator(".tile", has_text="Time left")).to_contain_text("~")
    best = tab.numbers()[0]
    axis = page.get_by_label("Filter by loss")

    def brush_the_best_end():
        """What is above the axis may still be arriving, and move it away from under the mouse."""
        axis.press("Escape")
        tab.drag(axis, (0.5, 0.5), (0.5, 0.995))
        return tab.numbers() == [best]

    wait_for(brush_the_best_end, "the brush", timeout=20)
    run.allow(6)
    expect(page.locator(f"#trials tr[data-key='{best}'] td:nth-child(5)")).to_have_text("6")

    page.locator("[data-key=toggle]").evaluate("""button => new Promise((done) => {
        button.click();
        setTimeout(() => done(button.click()), 350);
    })""")
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    assert [each for each in tab.requests if "action=" in each and "action=pause" not in each] == []
    run.allow(7)
    page.get_by_role("link", name=str(best), exact=True).click()
    expect(state(page)).to_have_text("paused")
    box.hpod("resume", run.name)
    expect(state(page)).to_have_text("running")
    expect(page.locator(".notice")).to_contain_text("after a pause")
    expect(page.locator("main")).not_to_contain_text("is paused")

    # While the dashboard is frozen the page never sees that the name was free.
    expect(page.locator(".log")).to_contain_text("reached step 6")
    site.process.send(signal.SIGSTOP)
    expect(page.locator("#pulse")).to_have_text("Reconnecting")
    expect(page.locator("#trouble")).to_contain_text("stalled")
    box.hpod("delete", run.name, "--yes")
    run.allow(2)
    run.submit("again")
    site.process.send(signal.SIGCONT)
    expect(page.locator(".log")).to_have_text("again step 1\nagain step 2\nbefore step 3")
    expect(page.locator("#pulse")).to_have_text("Live")
    run.allow(50)
    tab.excuse_failed_requests()


def test_an_empty_broker_a_viewer_a_lost_worker_and_an_outage(own, tab):
    own.hpod("broker", "start", "--lease", "4s")
    site = Site(own, "--broker", own.hpod("broker", "invite", "--role", "viewer").stdout.strip())
    page = tab.open(site, "/")
    expect(page.locator(".empty")).to_contain_text("No experiments yet")
    run = Gated(own)
    page.get_by_role("link", name=run.name).click()
    expect(page.locator(".actions")).to_have_text("View only")
    found = site.data("experiment", name=run.name)["summary"]["id"]
    assert site.data("control", 403, "POST", name=run.name, id=found, action="cancel")["kind"] == "refused"
    page.get_by_role("link", name="0", exact=True).click()
    expect(page.locator(".notice")).to_contain_text("Waiting: no worker serves")

    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("#machines")).to_contain_text("No worker is connected")
    expect(page.locator("#queues td.number").nth(1)).to_have_text(re.compile(r"([1-3]) of \1"))
    expect(page.locator("#queues .badge")).to_have_text("waiting")
    expect(page.locator("#queues")).to_contain_text("no worker serves")
    (own.folder / "nvml.json").write_text(json.dumps({"gpus": [{"used_gib": 4, "utilisation": 87}]}))
    gpu = {"FAKE_NVML": str(own.folder / "nvml.json"), "PYTHONPATH": str(ROOT / "tests/fake_nvml")}
    doomed = run.worker(env=gpu)
    expect(page.locator(".device")).to_contain_text(re.compile(f"87%.*4 GiB of 16 GiB.*{run.name} / 0"))
    timeline = tab.plot("timeline")
    doomed.send(signal.SIGKILL)
    expect(page.locator("#timeline .note")).to_contain_text("worker lost")
    run.allow(50)
    run.worker("--cpu", "--workers", 1)
    expect(page.locator("#queues .badge")).to_have_text("completed")
    page.get_by_label("Lanes").select_option("device")
    expect(timeline.locator(".ytick")).to_have_text([re.compile("CPU$"), re.compile("GPU 0$")])
    restarts, losses = timeline.evaluate("p => p.data.slice(1, 3).map(t => [t.customdata, t.y])")
    assert f"0 {run.name}" in restarts[0] and (f"0 {run.name}", 1) in zip(*losses, strict=True)
    assert tab.problems == []

    own.hpod("broker", "stop")
    expect(page.locator("#trouble")).to_contain_text("The broker does not answer")
    expect(page.locator("#queues")).to_contain_text(run.name)
    own.hpod("broker", "start")
    expect(page.locator("#pulse")).to_have_text("Live")
    expect(page.locator("#trouble")).to_be_empty()
    site.process.stop()
    expect(page.locator("#trouble")).to_contain_text("The dashboard does not answer")
    tab.excuse_failed_requests()
