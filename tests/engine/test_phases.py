"""The state machines' tables, their stored form, and the diagrams that the manual draws from them."""

from collections import defaultdict
from pathlib import Path

import pytest

from hpod.engine.phases import (
    PHASE_MOVES,
    STAGE_MOVES,
    ExperimentEvent,
    ExperimentMachine,
    Phase,
    Stage,
)
from hpod.model import codec
from hpod.model.experiment import Standing
from hpod.model.states import TRIAL_MOVES

DESIGN = Path(__file__).parents[2] / "docs" / "design.md"


def diagram(moves):
    events = defaultdict(list)
    for (source, event), target in moves.items():
        events[source.value, target.value].append(event.value)
    arrows = [f"  {source} --> {target}: {', '.join(names)}" for (source, target), names in events.items()]
    start = next(iter(events))[0]
    return "\n".join(["```mermaid", "stateDiagram-v2", f"  [*] --> {start}", *arrows, "```"])


@pytest.mark.parametrize("moves", [PHASE_MOVES, STAGE_MOVES, TRIAL_MOVES], ids=["phase", "stage", "trial"])
def test_the_manual_draws_the_table(moves):
    assert diagram(moves) in DESIGN.read_text(), f"Put this into {DESIGN.name}:\n{diagram(moves)}"


def test_every_phase_and_stage_is_reached_and_survives_being_stored():
    reached = set()
    waiting = [codec.pack(Standing())]
    while waiting:
        stored = waiting.pop()
        for event in ExperimentEvent:
            standing = codec.decode(Standing, stored)
            machine = ExperimentMachine(standing)
            machine.move_phase(event, "why", "traceback" if event is ExperimentEvent.FAULT else "")
            machine.move_stage(event, "why")
            loaded = ExperimentMachine(codec.decode(Standing, codec.pack(standing)))
            assert (loaded.phase, loaded.stage) == (machine.phase, machine.stage)
            if (machine.phase, machine.stage) not in reached:
                reached.add((machine.phase, machine.stage))
                waiting.append(codec.pack(standing))
    assert {phase for phase, _ in reached} == set(Phase)
    assert {stage for _, stage in reached} == set(Stage)
