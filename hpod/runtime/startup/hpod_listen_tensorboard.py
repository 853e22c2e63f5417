"""The scalars that are written for TensorBoard: by torch, tensorboardX, `tf.summary` and Lightning."""

from __future__ import annotations

import functools
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from hpod.runtime.startup.hpod_listen import Tap


def attach(tap: Tap) -> None:
    writers = _Writers(tap)
    for name in ("torch.utils.tensorboard.writer", "tensorboardX.writer"):
        tap.after_import(name, writers.attach_summary_writer)
    for name in ("lightning.fabric.loggers.tensorboard", "lightning_fabric.loggers.tensorboard"):
        tap.after_import(name, writers.attach_lightning)
    # `tf.summary.scalar` is this function, or calls it.
    tap.after_import("tensorboard.plugins.scalar.summary_v2", writers.attach_tensorflow)


class _Writers:
    """The methods that hear a call have its parameters' names."""

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._wrap = functools.partial(tap.wrap, "tensorboard")

    def attach_summary_writer(self, module: Any) -> None:
        self._wrap(module.SummaryWriter, "add_scalar", self._add_scalar)
        self._wrap(module.SummaryWriter, "add_scalars", self._add_scalars)
        self._wrap(module.SummaryWriter, "add_hparams", self._add_hparams)

    def attach_lightning(self, module: Any) -> None:
        self._wrap(module.TensorBoardLogger, "log_hyperparams", self._log_hyperparams)

    def attach_tensorflow(self, module: Any) -> None:
        self._wrap(module, "scalar", self._scalar)

    def _add_scalar(
        self, writer: Any, tag: str, scalar_value: Any, global_step: Any = None, *_: Any, **__: Any
    ) -> None:
        self._log({tag: scalar_value}, global_step, _folder_of(writer))

    def _add_scalars(
        self, writer: Any, main_tag: str, tag_scalar_dict: Any, global_step: Any = None, *_: Any, **__: Any
    ) -> None:
        values = {f"{main_tag}/{tag}": value for tag, value in tag_scalar_dict.items()}
        self._log(values, global_step, _folder_of(writer))

    def _add_hparams(self, writer: Any, hparam_dict: Any, metric_dict: Any, *_: Any, **__: Any) -> None:
        self._tap.log(metric_dict, kind="summary")

    def _log_hyperparams(self, logger: Any, params: Any, metrics: Any = None, *_: Any, **__: Any) -> None:
        """Before the training these are placeholders, such as 0, which as steps would beat every loss."""
        self._tap.log(metrics if isinstance(metrics, dict) else {"hp_metric": metrics}, kind="summary")

    def _scalar(self, name: str, data: Any, step: Any = None, *_: Any, **__: Any) -> None:
        summary = sys.modules["tensorflow"].summary
        # TensorFlow has no public way to its default writer, or to a writer's folder.
        writer = sys.modules["tensorflow.python.ops.summary_ops_v2"]._summary_state.writer
        folder = getattr(writer, "_metadata", {}).get("logdir", "")
        self._log({name: data}, summary.experimental.get_step() if step is None else step, folder)

    def _log(self, values: Mapping[str, Any], step: Any, folder: Any) -> None:
        """Writers may share their tags, so the objective can name the folder too, as in `val/loss`."""
        source = os.path.basename(os.path.normpath(str(folder)))
        named = {
            f"{source}/{tag}" if self._tap.wants(f"{source}/{tag}") else tag: value
            for tag, value in values.items()
        }
        self._tap.log(named, step, source)


def _folder_of(writer: Any) -> Any:
    return getattr(writer, "log_dir", None) or getattr(writer, "logdir", "")
