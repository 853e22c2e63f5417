import os

import pytest

from hpod.devices.cores import usable_cores

V1 = "cpu,cpuacct/job"


@pytest.mark.parametrize(
    ("allowed", "membership", "files", "cores"),
    [
        (4, "0::/", {}, 4),
        (64, "0::/", {"cpu.max": "400000 100000\n"}, 4),
        (2, "0::/", {"cpu.max": "400000 100000\n"}, 2),
        (64, "0::/a/b", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "400000 100000\n"}, 4),
        (64, "0::/a/b", {"a/b/cpu.max": "250000 100000\n", "a/cpu.max": "800000 100000\n"}, 2),
        (64, "0::/the/hosts/path", {"cpu.max": "400000 100000\n"}, 4),
        (64, "0::/", {"cpu.max": "10000 100000\n"}, 1),
        (64, "0::/", {"cpu.max": "nonsense"}, 64),
        (
            64,
            "5:memory:/\n4:cpu,cpuacct:/job/step",
            {f"{V1}/cpu.cfs_quota_us": "200000\n", f"{V1}/cpu.cfs_period_us": "50000\n"},
            4,
        ),
        (64, "4:cpu,cpuacct:/job", {f"{V1}/cpu.cfs_quota_us": "-1\n", f"{V1}/cpu.cfs_period_us": "1\n"}, 64),
    ],
)
def test_the_least_of_affinity_and_quotas(tmp_path, monkeypatch, allowed, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(allowed)), raising=False)
    tree = {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{name}": text for name, text in files.items()}}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_a_system_with_neither_counts_every_core(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert usable_cores(tmp_path) == os.cpu_count()
