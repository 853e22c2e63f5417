"""One round's decisions: state and inputs in, a round of the journal out."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from hpod.engine import retention, seeds
from hpod.engine.attempts import Attempts
from hpod.engine.control import Control
from hpod.engine.guarded_scheduler import GuardedScheduler, fault_of
from hpod.engine.inputs import Inputs, PluginFault, SearchOver, Suggestion
from hpod.engine.lifecycle import Lifecycle
from hpod.engine.phases import ExperimentEvent, Stage
from hpod.engine.proposer import Proposer, make_problem
from hpod.engine.state import Member, State
from hpod.engine.work_planner import WorkPlanner
from hpod.model.experiment import EarlierTrial, Memory, Round
from hpod.model.messages import Ended, Joined, Left, Message, Queue, Request, Unreadable
from hpod.model.plugins import Scheduler, Searcher, TrialView
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.model.units import count
from hpod.spec.settings import Settings

_LONGEST_UNSEEN_S = 0.5


@dataclasses.dataclass(frozen=True)
class Setup:
    """What an engine is built from. The factories may raise, which pauses the experiment."""

    settings: Settings
    seed: int
    make_searcher: Callable[[], Searcher]
    make_scheduler: Callable[[], Scheduler]
    warm_start: tuple[EarlierTrial, ...] = ()


class Engine:
    def __init__(
        self,
        setup: Setup,
        last: Round | None = None,
        trials: Iterable[Trial] = (),
        memories: Mapping[str, Memory] | None = None,
    ) -> None:
        settings = setup.settings
        memories = memories or {}
        self.state = state = State(settings, setup.seed, last, trials, memories)
        problem = make_problem(settings, setup.seed, setup.warm_start)
        self._faults: list[PluginFault] = []
        try:
            searcher = setup.make_searcher()
        except (Exception, SystemExit) as error:
            self._faults.append(fault_of(f"searcher {settings.searcher.name}", error))
            searcher = Searcher()
        views = self._views()
        points = ((state.trials[each.number].point, each) for each in views)
        #: To be run beside the loop. It shares nothing that changes with the engine.
        self.proposer = Proposer(settings, problem, searcher, points, memories, state.standing.discovers)
        self.proposer.start_with(state.missing_baseline())
        state.records_events = bool(settings.callbacks) or self.proposer.listens
        self._scheduler = scheduler = GuardedScheduler(settings.scheduler.name, setup.make_scheduler)
        scheduler.set_up(problem, views, memories)
        self._lifecycle = lifecycle = Lifecycle(state, scheduler)
        self._attempts = Attempts(state, lifecycle, scheduler)
        self._control = Control(state, lifecycle)
        self._planner = WorkPlanner(state, lifecycle, scheduler, bool(searcher.adaptive) or scheduler.pauses)
        #: If `decide` has raised, the result that it raised on.
        self.applying: Message | None = None
        #: How many trials could run at once, as of the last round.
        self.demand = 0
        self._clock: float | None = None
        self._built_at = state.round.time  # of the round that it was built from

    def _views(self) -> list[TrialView]:
        return [
            each.view(self.state.settings.objectives) for each in self.state.trials if not each.confirming
        ]

    def wanted(self) -> int:
        """How many configurations the searcher should suggest now."""
        return self._planner.wanted()

    def seconds_left(self, clock: float) -> float | None:
        """Until a round is needed to end the time budget."""
        state = self.state
        budget = state.settings.time_budget_s
        if budget is None or self._clock is None or not state.counts[TrialState.RUNNING]:
            return None
        if not self._planner.active or not state.machine.stage.heeds_budgets:
            return None
        return budget - state.standing.seconds - (clock - self._clock)

    def decide(self, inputs: Inputs) -> Round:
        state = self.state
        state.begin(inputs.now)
        self._count_time(inputs)
        for warning in inputs.warnings:
            state.warn(warning)
        state.round.memories.update(inputs.memories)
        self._observe(inputs)
        for proposal in [*self._faults, *inputs.proposals]:
            self._take(proposal)
        self._faults.clear()
        state.reindex()
        self._plan()
        if (trust := self._scheduler.changed_trust()) is not None:
            state.standing.trust = trust
        if (saved := self._scheduler.changed_state()) is not None:
            state.round.memories[self._scheduler.name] = Memory(state.round.number, saved)
        self._heed_scheduler_fault()
        retention.prune(state)
        self._control.settle(inputs.followed)
        state.standing.waiting = self._waiting(inputs)
        self.demand = self._planner.demand(inputs.searcher_waits)
        return state.finish()

    def _count_time(self, inputs: Inputs) -> None:
        state = self.state
        clock = inputs.now if inputs.clock is None else inputs.clock
        if self._clock is None:
            # Trials trained on while drivers changed. A longer gap is an outage or a machine's sleep.
            elapsed_s = min(max(0.0, inputs.now - self._built_at), inputs.longest_takeover_s)
        else:
            elapsed_s = max(0.0, clock - self._clock)
        self._clock = clock
        if state.counts[TrialState.RUNNING]:
            state.standing.seconds += elapsed_s
        elif state.open and any(isinstance(each.body, Ended) for each in inputs.messages):
            # Short trials start and end between two rounds, and are never seen to run.
            state.standing.seconds += min(elapsed_s, _LONGEST_UNSEEN_S)

    def _observe(self, inputs: Inputs) -> None:
        state = self.state
        by_queue: dict[Queue, list[Message]] = {queue: [] for queue in Queue}
        for message in inputs.messages:
            by_queue[message.queue].append(message)
            if isinstance(message.body, Unreadable):
                state.warn(f"Message {message.id} was set aside: {message.body.why}.")
        for message in by_queue[Queue.WORKER_JOIN]:
            self._join(message)
        leaving = {each.supervisor for each in by_queue[Queue.WORKER_LEAVE] if self._is_leave(each)}
        abandoned = set(inputs.abandoned)
        for message in _in_sequence(by_queue.pop(Queue.RESULT)):
            drained = message.supervisor in leaving or (message.trial, message.ticket) in abandoned
            self.applying = message
            if self._attempts.apply(message, drained):
                state.round.observed.setdefault(Queue.RESULT.value, []).append(message.id)
        self.applying = None
        state.reindex()
        self._leave(leaving, abandoned)
        for message in by_queue[Queue.REQUEST]:
            if isinstance(message.body, Request) and not self._control.handle(message.body):
                state.warn(f"Message {message.id} was set aside: its action is unknown.")
            elif isinstance(message.body, Request) and message.body.trials:
                self._scheduler.review(self._views())
        state.round.observed |= {
            queue.value: [each.id for each in found] for queue, found in by_queue.items() if found
        }

    def _join(self, message: Message) -> None:
        joined = message.body
        members = self.state.members
        if isinstance(joined, Joined):
            member = members.setdefault(
                message.supervisor, Member(joined.number, joined.host, joined.workers)
            )
            if joined.number > member.number:
                member.number = joined.number
                member.workers = joined.workers
            self.state.members_changed = True

    def _is_leave(self, message: Message) -> bool:
        """A leave ends only the join that it is numbered for, not a later one."""
        member = self.state.members.get(message.supervisor)
        return isinstance(message.body, Left) and member is not None and member.number <= message.body.number

    def _leave(self, leaving: set[str], abandoned: set[tuple[int, int]]) -> None:
        state = self.state
        for supervisor in leaving:
            del state.members[supervisor]
            state.members_changed = True
        for number in sorted(state.open) if leaving or abandoned else ():
            trial = state.trials[number]
            attempt = state.running_attempt(trial)
            if (attempt and attempt.supervisor in leaving) or (
                trial.work and (number, trial.work.ticket) in abandoned
            ):
                self._attempts.lose(trial)
        state.reindex()

    def _take(self, proposal: Suggestion | SearchOver | PluginFault) -> None:
        state = self.state
        machine = state.machine
        if isinstance(proposal, PluginFault):
            self._control.pause_for(proposal)
        elif machine.phase.is_over or machine.stage is not Stage.SEARCHING:
            return
        elif isinstance(proposal, SearchOver):
            if proposal.of_closed_space and state.standing.discovers:
                return
            machine.move_stage(ExperimentEvent.EXHAUST, proposal.reason)
            if proposal.failed:
                self._control.move(ExperimentEvent.FAIL, proposal.reason)
        elif proposal.point == state.standing.points:
            for replaced in state.baselines() if proposal.baseline else ():
                state.touch(replaced.number).baseline = False
            for trial in state.add_configuration(proposal.params):
                trial.offers = proposal.offers
                trial.baseline = proposal.baseline

    def _plan(self) -> None:
        state = self.state
        planner = self._planner
        if state.members_changed:
            planner.count_workers()
            planner.reissue_stranded()
        budget = state.settings.trials
        if budget is not None and state.standing.points >= budget:
            reason = f"its budget of {count(budget, 'trial')} is used"
            state.machine.move_stage(ExperimentEvent.EXHAUST, reason)
        self._heed_scheduler_fault()
        self._control.check_budgets()
        planner.move_paused()
        self._heed_scheduler_fault()
        is_searching = state.machine.stage is Stage.SEARCHING
        if planner.active and not is_searching and not state.open and not state.backlog:
            planner.drop_paused()
            if not seeds.start_confirming(state):
                self._control.complete()
        planner.issue_backlog()

    def _heed_scheduler_fault(self) -> None:
        if self._scheduler.fault:
            self._control.pause_for(self._scheduler.fault)

    def _waiting(self, inputs: Inputs) -> str:
        state = self.state
        if not self._planner.active or state.counts[TrialState.RUNNING]:
            return ""
        if state.members and all(each.benched for each in state.members.values()):
            return "every worker is benched; see the warnings"
        if inputs.searcher_waits and not state.open:
            return f"the searcher {state.settings.searcher.name} has nothing to suggest yet"
        return ""


def _in_sequence(results: list[Message]) -> list[Message]:
    """The same interleaving of tickets, with each ticket's own messages in order."""
    by_ticket: dict[tuple[int, int], list[Message]] = {}
    for message in results:
        by_ticket.setdefault((message.trial, message.ticket), []).append(message)
    for messages in by_ticket.values():
        messages.sort(key=lambda each: each.sequence, reverse=True)
    return [by_ticket[each.trial, each.ticket].pop() for each in results]
