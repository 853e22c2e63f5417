"""An experiment's results, the same from the broker as from an exported folder."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpod.model.states import ExperimentState
from hpod.results import formats, ranking, table
from hpod.results.source import Source
from hpod.results.trial import TrialResult, record_of

if TYPE_CHECKING:
    from hpod.results.explaining.explanation import Explanation


class Results:
    """An experiment's results as they stood when they were read. `hpod.run` and `hpod.load` return them.

    Attributes:
        name: The experiment's name.
        state: Its state, such as `completed`.
        reason: Why it is in that state.
        seed: Its seed.
        settings: Its settings, under the keys of the experiment file.
        trials: A `TrialResult` for each trial, in order of number.

    Example:
        results = hpod.load("digits")
        print(results.best.config)
        results.dataframe().to_csv("trials.csv")
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._overview = overview = source.overview()
        self.name: str = overview.name
        self.state: ExperimentState = overview.state
        self.reason: str = overview.reason
        self.seed: int = overview.seed
        self.settings: dict[str, Any] = overview.revisions[-1].settings
        self.trials: list[TrialResult] = [TrialResult(each, overview, source) for each in source.trials()]

    def __repr__(self) -> str:
        return f"<results of {self.name}: {self.state}, {len(self.trials)} trials>"

    def _repr_html_(self) -> str:
        from hpod.results.notebook import summary

        return summary(self.trials, self._overview, self.explain().lines)

    @property
    def best(self) -> TrialResult:
        """The best trial. It raises `HpodError` if no trial has a score, or there are several objectives."""
        return ranking.best(self.trials, self._overview)

    @property
    def pareto(self) -> list[TrialResult]:
        """The trials that no other beats in every objective."""
        return ranking.pareto(self.trials, self._overview.objectives)

    def dataframe(self) -> Any:
        """A pandas frame with a row for each trial, and the columns of `hpod trials`."""
        found = table.select(self.trials, self._overview, table.Query())
        return formats.frame(found.rows, found.columns)

    def history(self) -> Any:
        """A pandas frame with a row for each report: `number`, `step`, `attempt`, `time` and the metrics."""
        own = ["number", "step", "attempt", "time"]
        rows = [
            {"number": trial.number, "step": report.step, "attempt": report.attempt, "time": report.time}
            | {f"metrics.{name}" if name in own else name: value for name, value in report.metrics.items()}
            for trial in self.trials
            for report in self._source.reports(record_of(trial))
        ]
        return formats.frame(rows, list(dict.fromkeys([*own, *(name for row in rows for name in row)])))

    def explain(self) -> Explanation:
        """What the search has shown, as `hpod explain` says it.

        Example:
            found = results.explain()
            print(found)  # a few lines
            found.importance  # {"lr": 0.81, "width": 0.19}
            hpod.run(train, **found.next)  # with the ranges moved, and a warm start
        """
        from hpod.results.explaining.explanation import explain

        return explain(map(record_of, self.trials), self._overview, self._source)

    def plot(
        self,
        kind: str | None = None,
        output: str | PathLike[str] | None = None,
        *,
        objective: str | None = None,
    ) -> Any:
        """A matplotlib `Figure`, sized for a paper.

        Args:
            kind: `progress`, `curves`, `parameters`, `importance` or `front`. By default all that apply.
            output: A pdf, svg or png file to write it to.
            objective: The one to show, of several. By default the first.

        Example:
            results.plot("curves", "curves.pdf")
        """
        from hpod.results.plotting import figures

        path = None if output is None else Path(output).expanduser()
        figures.check_request(kind, path)
        records = [record_of(each) for each in self.trials]
        figure = figures.plot(records, self._overview, self._source, kind, objective)
        if path:
            figures.save(figure, path)
        return figure

    def to_optuna(self) -> Any:
        """An in-memory `optuna.Study` with the same trial numbers, for Optuna's plots and importances.

        Trials that were stopped appear as pruned, and those that can never be best as failed.
        """
        from hpod.results.study import make_study

        return make_study(self._overview, [record_of(each) for each in self.trials], self._source)
