"""Saves a large checkpoint, crashes, and checks in its second attempt that the checkpoint is whole."""

import os


def train(config, trial):
    file = trial.checkpoint_dir / "weights"
    if trial.attempt > 1:
        return {"restored_bytes": file.stat().st_size}
    with file.open("wb") as opened:
        for _ in range(config["mebibytes"]):
            opened.write(os.urandom(1 << 20))
    trial.report(loss=1, checkpoint=True)
    os._exit(1)
