"""The packing rule on simulated devices, whose clock and noise are the test's own."""

from statistics import median

import pytest

from benchmarks.packing import WORKLOADS, Experiment, against_best_fixed, saturating_at, simulate
from hpod.devices.packing import PATIENCE_S, Packing

UNEQUAL = [Experiment(spread=10, noise=0.2)]
SLOW_STEPS = [Experiment(40, step_s=60, spread=3)]


@pytest.mark.slow
@pytest.mark.parametrize("saturation", [1, 3, 8])
@pytest.mark.parametrize("workload", ["30% noise", "stopped early", "long trials", "one report"])
def test_it_comes_within_15_percent_of_the_best_fixed_number(workload, saturation):
    assert against_best_fixed(WORKLOADS[workload], saturating_at(saturation), seed=0) >= 0.85


@pytest.mark.slow
@pytest.mark.parametrize("crowding", [0, 0.3])
@pytest.mark.parametrize("saturation", [1, 3, 8])
def test_it_says_where_the_device_saturates_and_spends_its_time_there(saturation, crowding):
    """Mostly: noise can put one run a trial or two off."""
    runs = [simulate(UNEQUAL, saturating_at(saturation, crowding), seed) for seed in range(3)]
    about_there = pytest.approx(saturation, rel=0.15)
    assert median(run.findings[-1].trials for run in runs) == about_there
    assert median(run.findings[-1].speedup for run in runs) == about_there
    assert median(run.seconds_at.most_common(1)[0][0] for run in runs) == about_there
    assert all(len(run.findings) <= 5 and not run.findings[-1].at_ceiling for run in runs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("experiments", [[Experiment(30, spread=10)], SLOW_STEPS])
def test_a_compute_bound_model_stays_at_one_or_two(experiments, seed):
    assert max(simulate(experiments, saturating_at(1, 0), seed, looks_busy=True).seconds_at) == 2


def test_slow_steps_are_packed_before_any_trial_has_ended():
    run = simulate([Experiment(8, steps=100, step_s=60)], saturating_at(8), seed=0)
    assert run.seconds_at[8] > 0.6 * run.seconds


def test_a_busy_look_does_not_outweigh_the_steps():
    assert simulate(SLOW_STEPS, saturating_at(3), seed=0, looks_busy=True).findings[-1].trials == 3


@pytest.mark.parametrize("ceiling", [1, 2, 5, 16])
def test_it_keeps_under_a_ceiling_and_says_so(ceiling):
    run = simulate(UNEQUAL, saturating_at(30), seed=0, ceiling=ceiling)
    assert max(run.seconds_at) == run.findings[-1].trials == ceiling
    assert run.findings[-1].at_ceiling


def test_a_silent_trial_gets_one_neighbour_and_no_more():
    packing = Packing()
    packing.decide(1000)
    packing.start("first", "experiment", 1000)
    packing.decide(999 + PATIENCE_S)
    assert packing.limit == 1
    packing.decide(1000 + PATIENCE_S)
    packing.start("second", "experiment", 1000 + PATIENCE_S)
    packing.decide(100_000)
    assert (packing.limit, packing.finding) == (2, None)


def test_trials_that_fail_at_once_are_not_taken_for_fast_ones():
    packing = Packing()
    for trial in range(200):
        packing.start(trial, "experiment", trial)
        packing.end(trial, trial + 0.5, finished=False)
        packing.decide(trial + 0.5)
    assert (packing.limit, packing.finding) == (2, None)


def test_it_backs_off_for_a_heavier_experiment_and_rises_for_a_lighter_one():
    packing = Packing()
    running = []
    now = 0.0
    for experiment, saturation in enumerate([8, 1, 4]):
        for count in range(200):
            while len(running) < packing.limit:
                running.append(object())
                packing.start(running[-1], experiment, now)
            now += max(1, len(running) / saturation)
            for trial in running:
                packing.step(trial, now)
            if count % 5 == 4:
                packing.end(running.pop(0), now, finished=True)
            packing.decide(now)
        assert packing.limit == packing.finding.trials == saturation
        packing.forget(now)
        assert (packing.limit, packing.finding) == (max(1, len(running)), None)


def test_it_says_nothing_of_a_number_that_it_has_not_come_down_to():
    """As when an urgent trial joins long ones, and the search begins anew with a crowd."""
    packing = Packing()
    running = list(range(4))
    for trial in running:
        packing.start(trial, "long", 0)
    packing.forget(0)
    now = 0.0
    for _ in range(100):
        while len(running) < min(packing.limit, 5):
            running.append(len(running))
            packing.start(running[-1], "long", now)
        now += len(running) / 3
        for trial in running:
            packing.step(trial, now)
        packing.decide(now)
    assert packing.limit < 4
    assert packing.finding is None
