import subprocess
import sys

import psutil
import pytest

from hpod.devices.ceilings import Ceilings
from hpod.devices.host import TreeUse, free_memory_bytes, read_host
from hpod.devices.machine import Use
from hpod.devices.memory import Claim
from tests.devices.machines import GIB, ask, fill, gpu, layout, names

UNKNOWN = Claim(None, 0)


def running(trials):
    ceilings = Ceilings(gpu(0, 24))
    for trial in range(trials):
        ceilings.start(trial)
    return ceilings


def test_trials_of_unknown_size_are_taken_to_be_like_those_that_the_driver_shows():
    ceilings = running(2)
    assert ceilings.by_gpu_memory([UNKNOWN] * 2, None, 0) is None
    assert ceilings.by_gpu_memory([UNKNOWN] * 2, Use(8 * GIB, own_bytes=8 * GIB), 1) == 5
    assert ceilings.by_gpu_memory([UNKNOWN] * 2, Use(2 * GIB, own_bytes=2 * GIB), 2) == 5
    assert ceilings.by_gpu_memory([UNKNOWN] * 2, Use(20 * GIB, own_bytes=8 * GIB), 3) == 2


def test_memory_that_is_still_being_freed_is_not_laid_to_the_survivor():
    ceilings = running(4)
    for trial in range(3):
        ceilings.end(trial, 10, out_of_memory=False)
    assert ceilings.by_gpu_memory([UNKNOWN], Use(8 * GIB), 10.1) == 10


def test_a_declared_size_counts_whatever_is_in_use():
    assert running(1).by_gpu_memory([Claim(7 * GIB, 0)], Use(GIB), 0) == 3


def test_running_out_of_memory_beside_others_lowers_the_ceiling_for_a_while():
    ceilings = running(4)
    ceilings.end(0, 1, out_of_memory=True)
    seen = []
    for trial in range(10, 35):
        ceilings.start(trial)
        ceilings.end(trial, 2, out_of_memory=False)
        seen.append(ceilings.after_running_out)
    assert (seen[0], seen[15], seen[-1]) == (3, 3, 4)


def test_the_machines_own_memory_and_cores_bound_it():
    ceilings = running(2)
    assert (ceilings.by_host_memory(GIB), ceilings.by_cores(4)) == (None, None)
    for trial in range(2):
        ceilings.note_host_use(trial, TreeUse(cpu_seconds=100, memory_bytes=GIB), 1)
        ceilings.note_host_use(trial, TreeUse(cpu_seconds=105, memory_bytes=5 * GIB), 11)
    assert [ceilings.by_host_memory(free * GIB) for free in (0, 5, 20)] == [1, 2, 5]
    assert [ceilings.by_cores(cores) for cores in (0.5, 4)] == [2, 8]


def test_a_trials_children_count_as_its_own():
    child = "import sys; held = b'x' * 2**27; print(flush=True); sys.stdin.read()"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as trial:
        trial.stdout.readline()
        (use,) = read_host([trial.pid, 1]).trees.values()
        assert use.memory_bytes > 2**27 > psutil.Process(trial.pid).memory_info().rss


@pytest.mark.parametrize(
    ("cgroup", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": "9000",
                "job/memory.current": "8000",
                "job/memory.stat": "anon 5000\nactive_file 1000\ninactive_file 2000",
            },
        ),
        (
            "4:memory:/job",
            {
                "memory/job/memory.limit_in_bytes": "9000",
                "memory/job/memory.usage_in_bytes": "8000",
                "memory/job/memory.stat": "inactive_file 1\ntotal_inactive_file 3000",
            },
        ),
    ],
)
def test_a_jobs_memory_limit_counts_and_its_file_cache_is_free(tmp_path, cgroup, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert free_memory_bytes(tmp_path) == 4000


def test_each_device_is_filled_to_its_own_limit_and_threads_stay_the_same():
    where = layout(2, shared=True, cores=32)
    first, second = where.devices
    where.repack({first: 1, second: 1})
    held, _ = fill(where, ask())
    where.repack({first: 1, second: 4})
    more, _ = fill(where, ask(), held)
    assert (names(held), names(more)) == ("0 1", "1 1 1")
    assert {(each.threads, each.may_share) for each in held + more} == {(2, True)}


def test_trials_beyond_a_lowered_limit_keep_no_worker_from_another_device():
    where = layout(2, shared=True)
    first, second = where.devices
    where.repack({first: 4, second: 1})
    held = [each for each in fill(where, ask())[0] if each.devices == (first,)]
    where.repack({first: 1, second: 2}, surplus=3)
    assert names(fill(where, ask(), held)[0]) == "1 1"


def test_fractions_fixed_workers_and_exclusive_devices_are_not_packed():
    where = layout([gpu(0), gpu(1, exclusive=True)], shared=True)
    where.repack(dict.fromkeys(where.packed_devices, 8))
    assert names(fill(where, ask(gpus=0.3))[0]) == "0 0 0"
    assert sorted(names(fill(where, ask())[0]).split()) == ["0"] * 8 + ["1"]
    assert len(fill(where, ask(), fill(where, ask(gpus=0.5))[0][:1])[0]) == 4 + 1
    assert layout(1, shared=True, workers=3).packed_devices == ()
