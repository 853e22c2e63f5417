"""The data's format version: older data migrates, and another version's client is told so."""

import pytest

from hpod.model.errors import HpodError
from hpod.store import backup, backup_file, schema
from tests.broker.support import leave_mark, refusal

NOW = schema.FORMAT_VERSION


def next_version(monkeypatch, migration):
    monkeypatch.setattr(schema, "FORMAT_VERSION", NOW + 1)
    monkeypatch.setitem(schema.MIGRATIONS, NOW, migration)


def stamp(db):
    db.logs.update_many({}, {"$set": {"migrated": True}})


def logs(store):
    return store.connection.read(lambda db: list(db.logs.find()))


@pytest.mark.slow
def test_old_data_migrates_even_after_a_crash_and_old_programs_are_then_refused(own, monkeypatch):
    own.hpod("broker", "start")
    invite = own.hpod("broker", "invite", "--role", "worker").stdout
    leave_mark(own)
    with own.store() as store:
        next_version(monkeypatch, lambda db: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            schema.prepare(store.connection)
        with pytest.raises(HpodError, match="Upgrade hpod on the broker's machine"):
            store.settings()
        next_version(monkeypatch, stamp)
        schema.prepare(store.connection)
        assert store.settings().lease_s == 30
        assert logs(store) == [{"_id": "mark", "migrated": True}]

    too_new = f"has format {NOW + 1}, but this hpod knows only formats up to {NOW}. Upgrade hpod"
    assert too_new in refusal(own.hpod("worker", "--cpu", "--broker", invite, code=1, timeout=60))
    own.hpod("broker", "stop")
    assert too_new in refusal(own.hpod("broker", "start", code=1))


@pytest.mark.slow
def test_an_old_backup_is_migrated_and_a_newer_one_refused(own, monkeypatch):
    def save(name):
        with (own.folder / name).open("wb") as output:
            writer = backup_file.Writer(output)
            writer.add("logs", [{"_id": "mark"}])
            writer.finish()
        return own.folder / name

    old = save("old")
    own.hpod("broker", "start")
    next_version(monkeypatch, stamp)
    assert "Upgrade hpod" in refusal(own.hpod("broker", "restore", save("new"), code=2))
    with own.store() as store:
        schema.prepare(store.connection)
        backup.restore(store, old, backup_file.verify(old))
        assert logs(store) == [{"_id": "mark", "migrated": True}]
        assert store.settings().lease_s == 30
