"""No container engine or systemd runs here: the files are validated, and their commands run directly."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from hpod.cli.main import cli
from hpod.model.units import parse_duration
from tests.broker import job
from tests.cluster.machines import needs_namespaces
from tests.harness import ROOT, wait_for

MANIFEST = ROOT / "hpod/templates/kubernetes/hpod.yaml"
UNITS = sorted((ROOT / "hpod/templates/systemd").glob("*.service"))


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def services():
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    ):
        pytest.skip("needs `docker compose`: .ci/system-packages installs it")
    done = check(
        "docker", "compose", "-f", ROOT / "docker/compose.yaml", "--profile=*", "config", "--format=json"
    )
    assert done.stderr == ""
    return json.loads(done.stdout)["services"]


def parsed(arguments):
    """The options that the command line makes of them."""
    command = cli
    while hasattr(command, "get_command"):
        command, arguments = command.get_command(None, arguments[0]), arguments[1:]
    return command.make_context("hpod", list(arguments)).params


def test_the_compose_file_reserves_gpus_and_keeps_workers_from_the_brokers_folder(services):
    (reserved,) = services["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert reserved["capabilities"] == ["gpu"]
    for name in ("gpu-worker", "cpu-worker"):
        assert [each["source"] for each in services[name]["volumes"]] == ["invite"]
        assert parsed(services[name]["command"])["cpu"] == (name == "cpu-worker")
        granted = services[name]["stop_grace_period"].removesuffix("0s")  # Compose writes 2m as 2m0s
        assert parsed(services[name]["command"])["notice_s"] == parse_duration(granted)


def test_the_compose_file_does_not_need_docker_engine_25(services):
    assert "start_interval" not in services["broker"]["healthcheck"]


@needs_namespaces
@pytest.mark.slow
def test_the_compose_files_commands_run_a_search(services, machine):
    broker, helper, worker = machine(services["broker"]["hostname"]), machine("invite"), machine("worker")
    volume = helper.folder.with_name("volume")
    volume.mkdir()
    for number, each in enumerate((helper, worker)):
        broker.connect(each, f"10.0.{number}")
        with (each.folder / "hosts").open("a") as hosts:
            hosts.write(f"10.0.{number}.1 {broker.name}\n")
        each.run(
            "sh", "-c", f"mount -t tmpfs none /run && mkdir /run/hpod && mount --bind {volume} /run/hpod"
        )
    helper.run("sh", "-c", f"umount {broker.folder} && mount --bind -o ro {broker.folder} {broker.folder}")

    service = broker.start(*services["broker"]["command"])
    health = services["broker"]["healthcheck"]["test"][1]
    wait_for(lambda: broker.run("sh", "-c", health, code=None).returncode == 0, "the broker to be healthy")
    invite = services["invite"]
    for _ in range(2):
        helper.run(*invite["entrypoint"], *invite["command"], env={"HPOD_HOME": str(broker.home)})
    assert [each["role"] for each in broker.json("broker", "status")["invites"]] == ["worker"]
    supervisor = worker.start(*services["cpu-worker"]["command"], env=services["cpu-worker"]["environment"])
    broker.hpod("submit", job.write(broker, 1))
    assert job.assert_complete(broker, 1)[0]["attempts"][0]["host"] == "worker"
    assert (supervisor.stop(), service.stop()) == (0, 0)


def test_the_image_copies_what_exists_and_runs_hpod_as_a_plain_user():
    lines = (ROOT / "docker/Dockerfile").read_text().splitlines()
    copied = {source for line in lines if line.startswith("COPY") for source in line.split()[1:-1]}
    admitted = (ROOT / "docker/Dockerfile.dockerignore").read_text().split()
    assert [each for each in copied if not (ROOT / each).exists() or f"!{each}" not in admitted] == []
    assert {"USER 10001", 'ENTRYPOINT ["tini", "--", "hpod"]'} <= set(lines)


def test_the_manifest_fits_the_schema_and_the_command_line():
    pytest.importorskip("kubernetes_validate")
    assert (
        check(sys.executable, "-m", "kubernetes_validate", "--strict", MANIFEST).stdout.count("passed") == 3
    )
    service, broker, worker = YAML(typ="safe").load_all(MANIFEST)
    options = parsed(broker["spec"]["template"]["spec"]["containers"][0]["args"])
    assert (options["advertise"], options["port"]) == (
        service["metadata"]["name"],
        service["spec"]["ports"][0]["port"],
    )
    pod = worker["spec"]["template"]["spec"]
    assert parsed(pod["containers"][0]["args"])["notice_s"] == pod["terminationGracePeriodSeconds"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("unit", UNITS, ids=lambda each: each.stem)
def test_systemd_accepts_the_unit_and_hpod_its_command(unit, tmp_path):
    text = unit.read_text()
    (tmp_path / unit.name).write_text(text.replace("/opt/hpod/bin/hpod", sys.executable))
    assert unit.name not in check("systemd-analyze", "verify", tmp_path / unit.name).stderr
    (command,) = (line for line in text.splitlines() if line.startswith("ExecStart="))
    assert parsed(shlex.split(command)[1:])


def test_the_workers_unit_suits_an_older_systemd_and_a_gpu_and_passes_its_notice_on():
    text = (ROOT / "hpod/templates/systemd/hpod-worker.service").read_text()
    settings = dict(line.split("=", 1) for line in text.splitlines() if "=" in line and line[0] != "#")
    assert "%d" not in text and not {"LoadCredential", "NoNewPrivileges"} & set(settings)
    assert parsed(shlex.split(settings["ExecStart"])[1:])["notice_s"] == int(settings["TimeoutStopSec"])


def test_the_template_command_lists_and_prints_each_file(own):
    files = {each.name: each.read_text() for each in ROOT.glob("hpod/templates/*/*")}
    assert sorted(own.hpod("template").stdout.split()) == sorted(files)
    assert own.hpod("template", "workers.sbatch").stdout == files["workers.sbatch"]
    assert "workers.sbatch" in own.hpod("template", "slurm", code=2).stderr
