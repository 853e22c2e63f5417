"""A searcher that asks an outside service what to try, and tells it how each trial ended."""

import json
import math
import urllib.request

import hpod


class HttpSearcher(hpod.Searcher):
    """After a driver's death a call may be made again, so each carries the trial's number.

    If the service is down the call raises, which pauses the experiment until `hpod resume`.
    """

    def __init__(self, url, timeout=30):
        self.url, self.timeout = url, timeout

    def suggest(self, number, trials):
        space = self.problem.space
        answer = self._post("suggest", number=number, dimensions=len(space.names))
        return None if answer["point"] is None else space.from_unit(answer["point"])

    def on_end(self, trial):
        scored = trial.state != "failed" and math.isfinite(trial.loss)
        self._post("observe", number=trial.number, loss=trial.loss if scored else None)

    def _post(self, path, **body):
        data = json.dumps({"study": self.problem.seed, **body}).encode()
        request = urllib.request.Request(f"{self.url}/{path}", data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=self.timeout) as response:
            return json.load(response)
