"""A running `hpod dashboard`, and a browser tab that fails its test on any console error."""

import http.client
import json
import re
from urllib.parse import urlencode, urlsplit

from tests.harness import wait_for

#: It would run a script if it were taken as HTML, as Plotly's markup, or as the end of a script element.
MARKUP = "</script><img src=x onerror=alert(1)><b>%{x}&amp;"
LONG_NAMES = [f"model.{part}.attention.projection.optimizer.learning_rate" for part in ("encoder", "decoder")]
LONG_CHOICES = [
    f"checkpoints/pretrained/bert-{kind}/final/weights.safetensors"
    for kind in ("base-cased", "base-uncased", "large-cased")
]


def points(plot, strip=False):
    """Each marker's x and y, by trial: those with a score, or else those in the strip for the others."""
    traces = [each for each in plot.evaluate("p => p.data") if ("yaxis" in each) == strip]
    marked = (
        zip(each["customdata"], each["x"], each["y"], strict=True)
        for each in traces
        if each.get("customdata")
    )
    return {number: (x, y) for trace in marked for number, x, y in trace}


def ranges(plot):
    """The values at the ends of x and of y. Plotly gives those of a logarithmic axis as exponents."""
    axes = plot.evaluate("p => [p.layout.xaxis, p.layout.yaxis].map(axis => [axis.type, axis.range])")
    values = [10**end if scale == "log" else end for scale, ends in axes for end in ends]
    return [float(f"{each:.9g}") for each in values]


class Site:
    def __init__(self, sandbox, *options, env=None):
        self.process = sandbox.start("dashboard", "--port", 0, *options, env=env)
        self.address = wait_for(lambda: re.search(r"http://\S+(?=\n)", self.process.output), "its address")[0]
        parts = urlsplit(self.address)
        self.host, self.port, self.token = parts.netloc, parts.port, parts.query.removeprefix("token=")
        self.origin = f"http://{self.host}"
        self.cookie = {"Cookie": f"hpod-{self.port}={self.token}"}

    def request(self, path, headers=None, method="GET"):
        """The response, with its content as `body`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        try:
            connection.request(method, path, headers=self.cookie if headers is None else headers)
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def data(self, route, status=200, method="GET", **query):
        def refuse(constant):
            raise AssertionError(f"a browser cannot read {constant}")

        headers = self.cookie | {"Origin": self.origin}
        response = self.request(f"/api/{route}?{urlencode(query)}", headers, method)
        assert response.status == status, response.body
        return json.loads(response.body, parse_constant=refuse)


class Tab:
    def __init__(self, context):
        self.page = page = context.new_page()
        self.problems, self.requests = [], []
        page.on("console", lambda said: said.type == "error" and self.problems.append(said.text))
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("dialog", lambda dialog: (self.problems.append("a script ran"), dialog.dismiss()))
        page.on("request", lambda request: self.requests.append(request.url))

    def open(self, site, path):
        self.page.goto(f"{site.address}#{path}")
        if re.fullmatch(r"/experiments/[^/]+", path):
            # The explanation comes later than the rest, and moves all below it from under the mouse.
            self.page.locator("#explanation li", has_not_text="Working it out").first.wait_for()
        return self.page

    def excuse_failed_requests(self):
        """Chromium logs each answer that is not a success, even one that the page expects."""
        self.problems[:] = [each for each in self.problems if not each.startswith("Failed to load resource")]

    def plot(self, card, index=0):
        """A chart's element, scrolled to and drawn."""
        found = self.page.locator(f"#{card} .chart").nth(index)
        found.scroll_into_view_if_needed()
        found.locator(".xtick").first.wait_for(state="attached")
        return found.locator(".plot")

    def numbers(self):
        """Of the trials in the table."""
        return [int(each) for each in self.page.locator("#trials tbody a").all_inner_texts()]

    def middle(self, element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag(self, element, start, end):
        """Between two places, each given as shares of the element's width and height."""
        element.scroll_into_view_if_needed()
        box, mouse = element.bounding_box(), self.page.mouse
        one, other = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end))
        mouse.move(*one)
        mouse.down()
        mouse.move(*other, steps=3)
        mouse.up()
