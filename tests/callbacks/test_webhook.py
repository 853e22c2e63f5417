import http.server
import json
import threading

import pytest

from hpod.integrations import webhook
from hpod.model.errors import HpodError


@pytest.fixture
def server(monkeypatch):
    """Answers with its `codes` in turn, then with 200."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.posts.append((self.path, self.headers, body))
            self.send_response(served.codes.pop(0) if served.codes else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(webhook, "_PAUSES_S", (0, 0, 0))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.posts, served.codes, served.url = [], [], f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.shutdown()


def end(url, **options):
    callback = webhook.WebhookCallback(url, **options)
    callback.setup(experiment="digits")
    callback.on_experiment_end(trials=[], state="failed", reason="all 5 trials failed", best=None)


def test_it_tries_again_and_fills_in_secrets(server, monkeypatch):
    monkeypatch.setenv("HOOK", server.url)
    monkeypatch.setenv("TOKEN", "t0ken")
    server.codes = [503]
    end("${HOOK}/done", headers={"Authorization": "Bearer ${TOKEN}"})
    _, (path, headers, body) = server.posts
    assert (path, headers["Authorization"], body["best"]) == ("/done", "Bearer t0ken", None)
    assert body["text"] == "digits failed: all 5 trials failed."


@pytest.mark.parametrize(("code", "tries"), [(404, 1), (302, 1), (500, 3)])
def test_a_refusal_names_the_host_but_not_the_path(server, code, tries):
    server.codes = [code] * 3
    with pytest.raises(HpodError, match=f"at 127.0.0.1 answered {code}") as raised:
        end(f"{server.url}/secret")
    assert len(server.posts) == tries and "secret" not in str(raised.value)


def test_a_missing_variable_is_named_at_the_start():
    with pytest.raises(HpodError, match="NO_SUCH_HOOK is not set where the driver runs"):
        webhook.WebhookCallback("${NO_SUCH_HOOK}").setup(experiment="digits")


@pytest.mark.slow
def test_an_experiments_end_is_posted(server, own):
    own.env["no_proxy"] = "127.0.0.1"
    own.write("train.py", "def train(config): return config['x']")
    own.write(
        "experiment.yaml",
        f"""
        name: posted
        run: train.py:train
        minimize: loss
        space:
          x: grid([3, 1, 2])
        callbacks: [{{name: webhook, url: "{server.url}"}}]
        """,
    )
    own.hpod("run", "experiment.yaml", "--cpu", "--workers", "1")
    ((_, _, body),) = server.posts
    assert (body["experiment"], body["state"], body["trials"]) == ("posted", "completed", {"completed": 3})
    assert (body["best"]["score"], body["best"]["config"]) == (1, {"x": 1})
