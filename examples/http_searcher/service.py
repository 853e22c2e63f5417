"""A small suggestion service: it searches the unit cube in ever smaller steps around the best point."""

import argparse
import json
import random
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

MOST_OPEN = 4


class Study:
    def __init__(self):
        self.points, self.losses = {}, {}

    def suggest(self, number, dimensions):
        if number not in self.points and len(self.points.keys() - self.losses.keys()) < MOST_OPEN:
            generator = random.Random(number)
            scored = [(loss, each) for each, loss in self.losses.items() if loss is not None]
            centre = self.points[min(scored)[1]] if scored else [0.5] * dimensions
            spread = 0.5 / (1 + len(scored)) ** 0.5
            self.points[number] = [min(max(generator.gauss(each, spread), 0), 1) for each in centre]
        return {"point": self.points.get(number)}

    def observe(self, number, loss):
        if number in self.points:
            self.losses[number] = loss
        return {}


STUDIES = defaultdict(Study)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        study = STUDIES[body.pop("study")]
        call = {"/suggest": study.suggest, "/observe": study.observe}.get(self.path)
        if call is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(call(**body)).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8765)
    server = HTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
