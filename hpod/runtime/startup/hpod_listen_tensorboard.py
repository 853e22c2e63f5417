"""The scalars that are written for TensorBoard: by torch, tensorboardX, `tf.summary` and Lightning."""

from __future__ import annotations

import functools
import os
import sys
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from hpod.runtime.startup.hpod_listen import Tap

_TENSORFLOW_WRITERS = "tensorflow.python.ops.summary_ops_v2"


def attach(tap: Tap) -> None:
    writers = _Writers(tap)
    for name in ("torch.utils.tensorboard.writer", "tensorboardX.writer"):
        tap.after_import(name, writers.attach_summary_writer)
    for name in ("lightning.fabric.loggers.tensorboard", "lightning_fabric.loggers.tensorboard"):
        tap.after_import(name, writers.attach_lightning)
    tap.after_import(_TENSORFLOW_WRITERS, writers.attach_file_writers)
    # `tf.summary.scalar` is this function, or calls it.
    tap.after_import("tensorboard.plugins.scalar.summary_v2", writers.attach_tensorflow)


class _Writers:
    """The methods that hear a call have its parameters' names."""

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._wrap = functools.partial(tap.wrap, "tensorboard")
        self._folders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def attach_summary_writer(self, module: Any) -> None:
        self._wrap(module.SummaryWriter, "add_scalar", self._add_scalar)
        self._wrap(module.SummaryWriter, "add_scalars", self._add_scalars)
        self._wrap(module.SummaryWriter, "add_hparams", self._add_hparams)

    def attach_lightning(self, module: Any) -> None:
        self._wrap(module.TensorBoardLogger, "log_hyperparams", self._log_hyperparams)

    def attach_file_writers(self, module: Any) -> None:
        """TensorFlow's writers do not keep their folders."""
        create = module.create_file_writer_v2

        @functools.wraps(create)
        def create_and_note(logdir: Any, *arguments: Any, **keywords: Any) -> Any:
            writer = create(logdir, *arguments, **keywords)
            self._folders[writer] = logdir
            return writer

        module.create_file_writer_v2 = create_and_note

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
        writer = sys.modules[_TENSORFLOW_WRITERS]._summary_state.writer  # there is no public way to it
        folder = self._folders.get(writer, "") if writer else ""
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
