"""Trials that do next to nothing, so that what is measured is the tuner."""

import time


def train(config):
    return config["x"]


def sleep(config):
    time.sleep(config["seconds"])
    return config["x"]
