"""What the user is told where a script's run leaves the file in doubt, or leaves none to write."""

from __future__ import annotations

import os
import re
import shlex

from hpod.local.from_script.draft import Draft
from hpod.local.from_script.metric_names import Kind, Split
from hpod.local.from_script.series import Series
from hpod.local.from_script.watching import Run
from hpod.local.wording import printable
from hpod.model.errors import HpodError, InputError
from hpod.model.units import format_duration
from hpod.runtime.checkpoint import listing

_LACKS_ARGUMENTS = re.compile(
    r"arguments are required|Missing (option|argument|command|mandatory value)|required (option|argument)|"
    r"sys\.argv\[|^usage:",
    re.MULTILINE | re.IGNORECASE,
)


def failure(draft: Draft, run: Run) -> HpodError:
    output = "".join(f"\n  {each}" for each in run.output.tail)
    message = printable(f"{draft.script} failed, so no file is written: {run.failure}{output}")
    if draft.options:
        return HpodError(f"{message}\nFor a file with its options alone, add --time 0.")
    if _LACKS_ARGUMENTS.search("\n".join(run.output.tail)):
        example = shlex.join(["hpod", "init", "--from", draft.script, "--", *draft.arguments])
        return InputError(f"{message}\nGive its arguments after two dashes: {example} ARGUMENT...")
    return HpodError(message)


def of_run(draft: Draft, run: Run, has_trained: bool) -> list[str]:
    doubts = [run.failure and f"The script failed after its first results: {run.failure}"]
    doubts += [_of_files(run), _of_options(draft, run)]
    if draft.objective:
        doubts += [_of_data(draft.objective, run), _of_direction(draft.objective)]
    else:
        seen = f"No metric was printed or logged in {format_duration(run.seconds)}"
        longer = ", or delete this file and give hpod init a longer --time" if run.is_cut_short else ""
        doubts.append(
            f"{seen if has_trained else 'The script did not train'}, so the objective is only an example. "
            f"Write your metric under metrics and minimize{longer}."
        )
    return list(filter(None, doubts))


def _of_files(run: Run) -> str:
    advice = "Have it write in its working directory instead."
    if run.spared:
        return f"The script was stopped before it changed {run.spared}, as every trial would. {advice}"
    temporary = tuple(each for each in run.created if os.path.basename(each).startswith("tmp"))
    kept = [each for each in run.created if not each.startswith(temporary) and "/processed/" not in each]
    models = [each for each in kept if listing.likeness(os.path.basename(each)) == listing.MODEL]
    if models:
        return f"The script saves to {models[-1]}, where one trial would overwrite another's. {advice}"
    return ""


def _of_options(draft: Draft, run: Run) -> str:
    if run.unreadable:
        return f"The options of {run.unreadable} could not be read. List parameters under space."
    if draft.parser is None:
        within = f" within {format_duration(run.seconds)}" if run.is_cut_short else ""
        return (
            f"No options of argparse, click, tyro, Hugging Face's parser or Hydra were found{within}, so "
            "there is nothing to search. List parameters under space, and have the script read --name=value."
        )
    if draft.options and not draft.searched:
        return "No option looks like a hyperparameter. Choose some under space."
    return ""


def _of_data(objective: Series, run: Run) -> str:
    name = objective.name
    later = " If the script gives a better one later, raise --time." if run.is_cut_short else ""
    if objective.is_partial:
        return f"{name} seems to be of one batch, class or fold, and no total was seen.{later}"
    if objective.split is Split.TEST:
        return f"No validation metric was seen. Tuning on {name} makes it too optimistic as a test result."
    if objective.is_held_out:
        return ""
    verb = "is" if objective.split else "may be"
    return (
        f"No validation metric was seen. {name} {verb} of the training data, where overfitting wins.{later}"
    )


def _of_direction(objective: Series) -> str:
    if objective.meaning.kind is not Kind.VAGUE:
        return ""
    other = "minimize" if objective.meaning.maximize else "maximize"
    return f"The name {objective.name} does not say which way is better. Write {other} if the guess is wrong."
