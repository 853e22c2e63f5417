"""`hpod dashboard` over plain HTTP."""

import signal

import psutil
import pytest

from tests.dashboard.gated import Gated
from tests.dashboard.site import Site
from tests.harness import wait_for

pytestmark = pytest.mark.slow


def test_it_listens_on_loopback_only(ended):
    sockets = psutil.Process(ended.site.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/experiments", "/?token=", "/?token=%C3%A9"])
def test_nothing_is_served_without_the_token(ended, path):
    site = ended.site
    for headers in ({}, {"Cookie": f"hpod-{site.port}=old"}):
        response = site.request(path, headers)
        assert response.status == 401 and b"hpod dashboard" in response.body


def test_the_token_becomes_a_cookie_that_scripts_cannot_read(ended):
    response = ended.site.request(f"/?token={ended.site.token}", {})
    assert response.status == 200
    assert response.headers["Set-Cookie"].startswith(f"{ended.site.cookie['Cookie']}; HttpOnly; SameSite")
    assert "script-src 'self';" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("other.invalid", 403), ("localhost:x", 403), ("[", 403)],
)
def test_the_host_must_be_this_machine_at_any_forwarded_port(ended, host, status):
    assert ended.site.request(f"/?token={ended.site.token}", {"Host": host}).status == status


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("POST", "/api/control", {}, 403),
        ("POST", "/api/control", {"Origin": "http://127.0.0.1:9"}, 403),
        ("GET", "/api/experiments", {"Origin": "null"}, 403),
        ("GET", "/api/experiments", {"Sec-Fetch-Site": "same-site"}, 403),
        ("GET", "/", {"Sec-Fetch-Site": "cross-site"}, 200),
        ("GET", "/api/control", {}, 405),
    ],
)
def test_another_page_can_link_to_it_and_no_more(ended, method, path, headers, status):
    assert ended.site.request(path, ended.site.cookie | headers, method).status == status


def test_only_changed_rows_are_sent_again(ended):
    first = ended.site.data("experiment", name=ended.tuned)
    assert [row["scores"][0] for row in first["rows"]] == [each["score"] for each in ended.trials]
    again = ended.site.data("experiment", name=ended.tuned, mark=first["mark"])
    assert (again["whole"], again["rows"]) == (False, [])
    assert ended.site.data("experiment", name=ended.tuned, mark="earlier.7")["rows"] == first["rows"]


def test_parameters_that_trials_ask_for_have_their_scales_and_choices(seeded):
    assert seeded.site.data("experiment", name=seeded.asking)["parameters"] == [
        {"name": "lr", "log": True, "choices": None},
        {"name": "kind", "log": False, "choices": ["a", "b"]},
    ]


def test_a_workers_refusal_is_given_once(ended, box):
    run = Gated(box, resources={"gpus": 2})
    run.worker("--cpu")

    def summary():
        return ended.site.data("experiment", name=run.name)["summary"]

    wait_for(lambda: "takes no trial" in (summary()["waiting"] or ""), "the refusal")
    assert "takes no trial" in box.json("status", run.name)["warnings"][0]
    assert summary()["warnings"] == []
    box.hpod("cancel", run.name)


def test_bad_requests_are_explained(ended):
    site, name = ended.site, ended.tuned
    assert f"Did you mean {name}?" in site.data("experiment", 404, name=name + "x")["message"]
    assert "Its trials are 0 to 23" in site.data("trial", 404, name=name, trial=24)["message"]
    assert "`trial` must be a whole number" in site.data("trial", 400, name=name, trial="-1")["message"]
    assert "lacks `name`" in site.data("experiment", 400)["message"]
    assert "no checkpoint" in site.data("download", 409, name=name, trial=5, part="checkpoint")["message"]
    own = {"name": name, "id": site.data("experiment", name=name)["summary"]["id"]}
    assert "must be one of" in site.data("control", 400, "POST", action="delete", **own)["message"]
    assert "cannot be paused" in site.data("control", 409, "POST", action="pause", **own)["message"]
    stale = site.data("control", 409, "POST", action="retry", name=name, id="of-a-deleted-namesake")
    assert "nothing was done" in stale["message"]


def test_bad_options_are_explained(ended):
    assert (
        "is in use. Choose another with --port"
        in ended.box.hpod("dashboard", "--port", ended.site.port, code=1).stderr
    )
    assert "--host: 'a..b' is no name" in ended.box.hpod("dashboard", "--host", "a..b", code=2).stderr


def test_ctrl_c_ends_it_quietly(box):
    site = Site(box)
    assert site.request("/").status == 200
    site.process.send(signal.SIGINT)
    assert site.process.wait() == 130 and "Traceback" not in site.process.output


def test_without_the_extra_the_dashboard_names_it_and_an_export_goes_on(ended, tmp_path):
    without = "import sys; sys.modules['plotly'] = None; from hpod.cli.main import main; main()"
    advice = "pip install plotly"
    assert f"{advice} starlette uvicorn" in ended.box.python("-c", without, "dashboard", code=1).stderr
    assert advice in ended.box.python("-c", without, "export", ended.traded, tmp_path).stderr
    assert (tmp_path / "trials.csv").exists() and not (tmp_path / "report.html").exists()
