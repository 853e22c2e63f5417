"""A callback whose state holds all that it has heard, so that a missed or repeated event shows."""

import diary

import hpod


class Tally(hpod.Callback):
    def __init__(self):
        self.heard = {"results": [], "ends": []}

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.heard["results"].append([trial.number, result["step"]])

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.heard["ends"].append(trial.number)

    on_trial_error = on_trial_complete

    def on_experiment_end(self, trials, **info):
        diary.note(tally=self.heard)

    def get_state(self):
        return self.heard

    def set_state(self, state):
        self.heard = state
