"""The metrics that are logged to MLflow, through its functions or an `MlflowClient`."""

from __future__ import annotations

import functools
import itertools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hpod.runtime.startup.hpod_listen import Tap


def attach(tap: Tap) -> None:
    runs = _Runs(tap)
    tap.after_import("mlflow.tracking.client", runs.attach_client)
    tap.after_import("mlflow.tracking.fluent", runs.attach_functions)


class _Runs:
    """The methods that hear a call have its parameters' names."""

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._wrap = functools.partial(tap.wrap, "mlflow")
        self._fluent: Any = None

    def attach_client(self, module: Any) -> None:
        self._wrap(module.MlflowClient, "log_metric", self._client_log_metric)
        self._wrap(module.MlflowClient, "log_batch", self._client_log_batch)

    def attach_functions(self, module: Any) -> None:
        """They call the client too, but give it step 0 where the script gave none."""
        self._fluent = module
        self._wrap(module, "log_metric", self._log_metric)
        self._wrap(module, "log_metrics", self._log_metrics)

    def _log_metric(self, key: str, value: Any, step: Any = None, *_: Any, **options: Any) -> None:
        self._log_metrics({key: value}, step, **options)

    def _log_metrics(self, metrics: Any, step: Any = None, *_: Any, run_id: str = "", **__: Any) -> None:
        run = self._fluent.active_run()
        self._tap.log(metrics, step, run_id or (run.info.run_id if run else ""))

    def _client_log_metric(
        self,
        client: Any,
        run_id: str,
        key: str,
        value: Any,
        timestamp: Any = None,
        step: Any = None,
        *_: Any,
        **__: Any,
    ) -> None:
        self._tap.log({key: value}, step, run_id)

    def _client_log_batch(self, client: Any, run_id: str, metrics: Any = (), *_: Any, **__: Any) -> None:
        in_order = sorted(metrics, key=lambda each: each.step)
        for step, together in itertools.groupby(in_order, lambda each: each.step):
            row: dict[str, Any] = {}
            for each in together:
                if each.key in row:
                    self._tap.log(row, step, run_id)
                    row = {}
                row[each.key] = each.value
            self._tap.log(row, step, run_id)
