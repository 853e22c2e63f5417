"""A callback that keeps a state, writes a file for each trial, and stops the experiment."""

import hpod


def distance(config):
    return abs(config["x"] - 1)


class Patience(hpod.Callback):
    """Ends the search when `trials` trials in a row have not improved on the best."""

    def __init__(self, trials):
        self.limit = trials
        self.best, self.since = float("inf"), 0

    def on_trial_complete(self, iteration, trials, trial, **info):
        if trial.score is None:
            return
        self.since = 0 if trial.score < self.best else self.since + 1
        self.best = min(self.best, trial.score)
        (trial.dir / "verdict.txt").write_text(f"{trial.score - self.best:.4f} behind the best so far\n")
        if self.since >= self.limit:
            self.stop_experiment(f"no improvement in {self.limit} trials")

    def get_state(self):
        return [self.best, self.since]

    def set_state(self, state):
        self.best, self.since = state
