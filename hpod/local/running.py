"""Broker, workers and experiment in one. The light steps come first, so that all three start together."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from hpod.local import connecting
from hpod.local.remote_builds import RemoteBuildError, RemoteBuilds
from hpod.model.errors import BrokerAwayError, HpodWarning, InputError
from hpod.model.states import ExperimentState

if TYPE_CHECKING:
    from hpod.client.client import Client
    from hpod.client.experiment import Experiment
    from hpod.client.project import Given, Project
    from hpod.client.status import Status
    from hpod.local.progress import Progress
    from hpod.local.workers import RemoteWorkers, Workers
    from hpod.worker.options import WorkerOptions

#: It is given the mirror's folder, once that is complete.
OnExport = Callable[["Experiment", Path], None]


@dataclass(frozen=True, kw_only=True)
class Order:
    """What `submit` and `run` are asked for."""

    given: Given
    sets: Sequence[str] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)
    fresh: bool = False
    broker: str | None = None


def submit(client: Client, project: Project, order: Order, progress: Progress) -> tuple[Experiment, bool]:
    """The experiment, and whether it is new."""
    from hpod.client.client import submit_project
    from hpod.client.plan import plan
    from hpod.local import wording

    experiment, submission = submit_project(client, project, order.fresh)
    file = str(order.given) if project.snapshot.file else None
    progress.say(*wording.submitted(submission, plan(project, submission.warm_start), file))
    return experiment, submission.new


def run(
    order: Order,
    workers: Mapping[str, Any],
    stream: TextIO | None,
    debug: bool,
    mirror: bool,
    on_export: OnExport | None = None,
    remote: RemoteWorkers | None = None,
) -> tuple[Experiment, Status]:
    """Until the experiment has settled. `workers` has the options of `hpod worker` that choose devices.

    With `remote`, the trials run there and not on this machine.
    """
    connecting.launch(order.broker)
    with local_workers(wanted=not debug, remote=remote) as started:
        from hpod.client.project import prepare
        from hpod.local.progress import Progress
        from hpod.worker.options import WorkerOptions

        project = prepare(order.given, order.sets, order.keys)
        progress = Progress(stream, live=not debug)
        if project.settings.has_environment and not remote:
            _prepare_environment(project, progress, debug)
        options = WorkerOptions(**workers, pool=project.settings.pool, broker=order.broker)
        for warning in () if remote else options.layout().warnings:
            warnings.warn(warning, HpodWarning, stacklevel=3)
        experiment, new = submit(connecting.connect(order.broker), project, order, progress)
        base = project.base if mirror else None
        builds = _builds(experiment, remote) if remote and project.settings.has_environment else None
        return experiment, serve(experiment, new, started, options, progress, base, on_export, builds)


def _builds(experiment: Experiment, remote: RemoteWorkers) -> RemoteBuilds:
    from hpod.client.experiment import fleet_of

    return RemoteBuilds(experiment.id, lambda: fleet_of(experiment), remote.speak_for_all)


def _prepare_environment(project: Project, progress: Progress, debug: bool) -> None:
    """Before the submit, so that a failure ends the command and leaves no experiment waiting."""
    from hpod.client import environment

    if debug:
        raise InputError(
            "--debug runs trials in this process, which is not the experiment's environment. "
            "Use `hpod rerun NAME TRIAL --pdb`, which is."
        )
    progress.say(f"Preparing the environment: {environment.describe(project.settings)}.")
    environment.prepare_for(project.settings, project.snapshot)


@contextlib.contextmanager
def local_workers(wanted: bool = True, remote: Workers | None = None) -> Iterator[Workers | None]:
    """They wait for `serve`. Meanwhile SIGTERM is a Ctrl-C."""
    from hpod.local.workers import LocalWorkers

    with _terminated_as_interrupted():
        started = remote or (LocalWorkers() if wanted else None)
        try:
            yield started
        finally:
            if started:
                started.dismiss()


def serve(
    experiment: Experiment,
    new: bool,
    workers: Workers | None,
    options: WorkerOptions,
    progress: Progress,
    base: Path | None,
    on_export: OnExport | None,
    builds: RemoteBuilds | None = None,
) -> Status:
    """Without `workers` the trials run in this process. Results are mirrored under `base`, if given."""
    options = dataclasses.replace(options, experiment=experiment.name, is_watched=True)
    copy = None
    with contextlib.ExitStack() as stack:
        try:
            if workers and (new or not experiment.status(queues=False).state.ended):
                workers.serve(options)
            if base:
                from hpod.local.mirror import Mirror

                copy = Mirror(experiment, base)
                stack.callback(copy.abandon)
                progress.say(*([f"Results are kept up to date in {copy.folder}"] if copy.folder else []))
            if workers:
                status = _follow(experiment, new, workers, builds, progress)
            else:
                status = _debug(experiment, new, options, progress)
        except KeyboardInterrupt:
            _interrupt(experiment, workers, progress)
            if copy:
                copy.finish()
            raise
        if workers:
            workers.release()
        if copy:
            copy.finish()
        progress.conclude(experiment, status)
        if copy and copy.folder and on_export:
            on_export(experiment, copy.folder)
        return status


def _follow(
    experiment: Experiment, new: bool, workers: Workers, builds: RemoteBuilds | None, progress: Progress
) -> Status:
    def tick() -> None:
        workers.keep_going()
        if builds:
            builds.check()

    try:
        return progress.follow(experiment, new, tick=tick)
    except RemoteBuildError:
        experiment.pause()  # or each later worker of its pool would try to build it
        progress.say(f"{experiment.name} is paused. Mend its environment, and run the command again.")
        raise


def _interrupt(experiment: Experiment, workers: Workers | None, progress: Progress) -> None:
    from hpod.local.workers import ran_here

    if workers:
        progress.say("Saving and handing back the running trials. A second Ctrl-C aborts them.")
        with contextlib.suppress(KeyboardInterrupt):
            workers.dismiss()
    is_ours = workers.ran if workers else ran_here
    with contextlib.suppress(BrokerAwayError):
        status = experiment.status(queues=False)
        if status.state is not ExperimentState.RUNNING:
            return
        if not all(is_ours(each.host, each.pid) for each in status.workers):
            progress.say(f"Other workers carry on with {experiment.name}. `hpod pause` stops them too.")
        else:
            experiment.pause()
            progress.say(f"{experiment.name} is paused. The same command continues it.")


def _debug(experiment: Experiment, new: bool, options: WorkerOptions, progress: Progress) -> Status:
    """The trials get the calling thread, and with it the terminal."""
    from concurrent.futures import Future

    from hpod.worker.inline import serve_inline

    outcome: Future[Status] = Future()
    left = threading.Event()

    def leave_if_asked() -> None:
        if left.is_set():
            raise KeyboardInterrupt

    def follow() -> None:
        try:
            outcome.set_result(progress.follow(experiment, new, tick=leave_if_asked))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=follow, name="progress", daemon=True).start()
    try:
        serve_inline(options, outcome.done)
        if not outcome.done():
            raise KeyboardInterrupt
    finally:
        left.set()
    return outcome.result()


@contextlib.contextmanager
def _terminated_as_interrupted() -> Iterator[None]:
    """The first SIGTERM is a Ctrl-C. A second is not, since Slurm sends two to ask for the same thing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard = False

    def interrupt(*_: object) -> None:
        nonlocal heard
        if not heard:
            heard = True
            raise KeyboardInterrupt

    before = {signal.SIGTERM: signal.signal(signal.SIGTERM, interrupt)}
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as a script's `hpod run &` inherits it
        before[signal.SIGINT] = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
