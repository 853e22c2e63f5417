"""The store behind a link on which one chunk takes longer than an operation may."""

import hashlib
import os
import secrets
import threading

import pytest

from hpod.model.errors import HpodError
from hpod.store.logs import LogPiece
from hpod.store.store import Store
from hpod.store.transfer import Transfer
from tests.harness import wait_for
from tests.slow_link import SlowLink

pytestmark = pytest.mark.slow


def leftovers(store, experiment):
    return store.connection.read(lambda db: db.slices.count_documents({"_id": {"$regex": f"^{experiment}"}}))


def test_a_blob_crosses_a_breaking_link_once_and_is_stored_as_on_a_fast_one(box):
    content = os.urandom((4 << 20) + 1000)
    experiment = secrets.token_hex(8)
    with SlowLink(box, 800_000) as link, Store.at(lambda: link.address, 0, 4) as far, box.store() as near:
        transfer = Transfer(waits_while=lambda: True)

        def disturb():
            wait_for(lambda: 0 < transfer.moved < 4 << 20, "progress within a chunk")
            link.break_connections()

        breaker = threading.Thread(target=disturb)
        breaker.start()
        blob = far.blobs.put(f"{experiment}:blob", [content], transfer=transfer)
        breaker.join()
        assert transfer.moved == len(content)
        assert link.carried["up"] < 1.6 * len(content)
        chunks = near.connection.read(lambda db: list(db["blobs.chunks"].find({"files_id": blob.id})))
        assert [each["data"] for each in chunks] == [content[: 4 << 20], content[4 << 20 :]]
        assert leftovers(near, experiment) == 0

        assert hashlib.sha256(b"".join(far.blobs.pieces(blob))).hexdigest() == blob.sha256
        assert link.carried["down"] < 1.3 * len(content)


def test_an_abandoned_upload_stops_and_is_swept(box):
    experiment = secrets.token_hex(8)
    with SlowLink(box, 100_000) as link, Store.at(lambda: link.address) as far, box.store() as near:
        transfer = Transfer()
        threading.Thread(target=lambda: wait_for(lambda: transfer.moved) and transfer.abandon()).start()
        with pytest.raises(HpodError, match="abandoned"):
            far.blobs.put(f"{experiment}:blob", [os.urandom(4 << 20)], transfer=transfer)
        assert leftovers(near, experiment) > 0
        near.experiments.sweep(experiment)
        assert leftovers(near, experiment) == 0


def test_what_cannot_be_split_is_given_the_time_that_the_link_needs(box):
    piece = LogPiece(secrets.token_hex(8), 0, 0, 0, os.urandom(500_000))
    with SlowLink(box, 200_000, "user") as link, Store.at(lambda: link.address, 0, 1.5) as far:
        far.logs.append([piece])
        assert far.logs.read(piece.experiment, 0, 0) == [piece]
