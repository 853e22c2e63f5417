"""Administration of MongoDB: the owner, invites and their rights, and whether a server will do."""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from pymongo import errors

from hpod.model.errors import BrokerAwayError, BrokerError, HpodError
from hpod.store import schema
from hpod.store.address import Address
from hpod.store.connection import DATABASE, Connection, Db, Document
from hpod.store.home import Home

_ALL = [*schema.COLLECTIONS, schema.BELL]
_CODE = ["code.files", "code.chunks"]
_BLOBS = ["blobs.files", "blobs.chunks", "slices"]
_LEASES = ["supervisors", "drivers"]
#: The collections on which each role may take each action.
RIGHTS: dict[str, dict[str, list[str]]] = {
    "viewer": {"find": _ALL},
    "worker": {
        "find": ["meta", "experiments", "revisions", "work", *_LEASES, schema.BELL, *_CODE, *_BLOBS],
        "insert": ["result", "worker_join", "worker_leave", "logs", "supervisors", schema.BELL, *_BLOBS],
        "update": ["work", "supervisors"],
        "remove": ["logs", "slices"],
    },
    "user": dict.fromkeys(("find", "insert", "update", "remove"), _ALL),
}
_OLDEST_VERSION = [5, 0]
_INVITED = "invite-"
_UNAUTHORIZED = 13
_NAMESPACE_EXISTS = 48
_USER_NOT_FOUND = 11
_ROLE_EXISTS = 51002
_USER_EXISTS = 51003


@dataclass(frozen=True)
class Invite:
    name: str
    role: str
    created: str


def ensure_owner(connection: Connection, address: Address, home: Home, first_start: bool) -> None:
    """`connection` is the owner's. A server without users lets loopback create the first one."""
    # A refusal makes pymongo wait half a second before its next try, so a first start does not risk one.
    if not first_start and _admits(connection):
        return
    owner = {"pwd": address.password, "roles": ["root"], "mechanisms": ["SCRAM-SHA-256"]}
    anonymous = Address(host=address.host, port=address.port, authority=address.authority)
    with contextlib.closing(Connection(lambda: anonymous, patience_s=0)) as opening:
        tolerated = (_UNAUTHORIZED, _USER_EXISTS)
        opening.write(lambda db: _try(db.client.admin, tolerated, "createUser", address.user, **owner))
    if not _admits(connection):
        raise BrokerError(
            f"The data in {home.path} does not go with the credentials there. Put back the broker.json "
            "that belongs to it, or set HPOD_HOME to another folder."
        )


def _admits(connection: Connection) -> bool:
    try:
        connection.read(lambda db: db.command("buildInfo"), retry=False)
    except BrokerAwayError:
        raise
    except BrokerError:
        return False
    return True


def server_version(connection: Connection) -> str:
    return str(connection.read(lambda db: db.command("buildInfo"))["version"])


def reload_certificate(connection: Connection) -> None:
    connection.write(lambda db: db.client.admin.command("rotateCertificates"))


def probe(connection: Connection, address: Address) -> None:
    """Try out what hpod relies on, since servers that imitate MongoDB lack parts of it."""
    try:
        build = connection.read(lambda db: db.command("buildInfo"))
    except BrokerAwayError as error:
        raise BrokerAwayError(
            f"The MongoDB at {address} does not answer ({error.cause or error}). Check --mongo-uri; "
            "`--mongo-uri none` lets hpod run one."
        ) from None
    if list(build["versionArray"][:2]) < _OLDEST_VERSION:
        raise HpodError(f"This is MongoDB {build['version']}, and hpod needs 5.0 or later.")
    for feature, attempt in (("capped collections", _try_capped), ("updates by its own clock", _try_clock)):
        try:
            connection.write(attempt)
        except BrokerError:
            raise
        except HpodError as error:
            raise HpodError(f"hpod needs {feature}, which this server lacks. {error}") from None


def is_anonymous(connection: Connection) -> bool:
    return not connection.read(lambda db: db.command("connectionStatus"))["authInfo"]["authenticatedUsers"]


def may_insert(connection: Connection, collection: str) -> bool:
    def ask(db: Db) -> bool:
        granted = db.command("connectionStatus", showPrivileges=True)["authInfo"]
        places = {(name, part) for name in ("", db.name) for part in ("", collection)}  # empty: any
        # Where nobody is signed in, the server checks no rights.
        return not granted["authenticatedUsers"] or any(
            {"insert", "anyAction"} & set(each["actions"])
            and (
                each["resource"].get("anyResource")
                or (each["resource"].get("db"), each["resource"].get("collection")) in places
            )
            for each in granted["authenticatedUserPrivileges"]
        )

    return connection.read(ask)


def _try_capped(db: Db) -> None:
    _try(db, [_NAMESPACE_EXISTS], "create", schema.BELL, capped=True, size=schema.BELL_BYTES)
    if not db[schema.BELL].options().get("capped"):
        raise HpodError(f"{db.name}.{schema.BELL} is not capped. Name a database of hpod's own in the URI.")


def _try_clock(db: Db) -> None:
    db.meta.update_one({"_id": "probe"}, [{"$set": {"at": {"$add": ["$$NOW", 1]}}}], upsert=True)
    db.meta.delete_one({"_id": "probe"})


def define_roles(connection: Connection, roles: Iterable[str]) -> None:
    def define(db: Db) -> None:
        for role in roles:
            privileges: list[Document] = [
                {"resource": {"db": DATABASE, "collection": collection}, "actions": [action]}
                for action, collections in RIGHTS[role].items()
                for collection in collections
            ]
            definition: Document = {"privileges": privileges, "roles": []}
            if not _try(db.client.admin, [_ROLE_EXISTS], "createRole", f"hpod-{role}", **definition):
                db.client.admin.command("updateRole", f"hpod-{role}", **definition)

    connection.write(define)


def add_invite(connection: Connection, name: str, role: str, password: str) -> str | None:
    """The new user's name in MongoDB, or None if there is an invite of that name."""
    define_roles(connection, [role])
    created = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    user: Document = {"pwd": password, "roles": [f"hpod-{role}"], "mechanisms": ["SCRAM-SHA-256"]}
    user["customData"] = {"role": role, "created": created}
    added = connection.write(
        lambda db: _try(db.client.admin, [_USER_EXISTS], "createUser", _INVITED + name, **user), retry=False
    )
    return _INVITED + name if added else None


def remove_invite(connection: Connection, name: str) -> bool:
    """MongoDB refuses the next operation on connections that are open already, too."""
    return connection.write(lambda db: _try(db.client.admin, [_USER_NOT_FOUND], "dropUser", _INVITED + name))


def invites(connection: Connection) -> tuple[Invite, ...]:
    users = connection.read(lambda db: db.client.admin.command("usersInfo"))["users"]
    return tuple(
        Invite(each["user"].removeprefix(_INVITED), each["customData"]["role"], each["customData"]["created"])
        for each in users
        if each["user"].startswith(_INVITED)
    )


def _try(db: Db, tolerated: Collection[int], command: str, subject: object, **fields: Any) -> bool:
    try:
        db.command(command, subject, **fields)
    except errors.OperationFailure as error:
        if error.code not in tolerated:
            raise
        return False
    return True
