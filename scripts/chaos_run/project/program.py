"""The trial as a program that knows nothing of hpod: it saves into a folder and prints its loss."""

import json
import os
import sys
import time
from pathlib import Path

import diary
import msgpack
import toy_model


def save(model, file):
    draft = file.with_suffix(".tmp")
    draft.write_bytes(msgpack.packb(model))
    draft.replace(file)


def main(config, seed, file):
    model = msgpack.unpackb(file.read_bytes()) if file.exists() else toy_model.untrained()
    done = len(model["lineage"])
    diary.note_start(seed=seed, resumed=done, edition=config["edition"], reader=os.getppid())
    for step in range(done + 1, config["epochs"] + 1):
        time.sleep(config["step_seconds"])
        draw = toy_model.next_draw(model["lineage"], seed)
        toy_model.train_step(model, seed, config["x"], draw, config["model_bytes"])
        loss = toy_model.loss(model)
        diary.note(seed=seed, step=step, loss=loss, lineage=model["lineage"])
        if config["saves_first"]:
            save(model, file)
        print(f"epoch {step} loss={loss!r}", flush=True)
        if not config["saves_first"]:
            save(model, file)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]), Path(sys.argv[3]) / "model.msgpack")
