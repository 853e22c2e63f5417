"""A user's own MongoDB: three members on loopback, with access control."""

import contextlib
import secrets

import pymongo

from hpod.broker import install
from tests.broker.support import free_port
from tests.harness import Background, wait_for


class Server:
    def __init__(self, folder, env, *options):
        folder.mkdir()
        self.port = free_port()
        self.host = f"127.0.0.1:{self.port}"
        command = [install.find_mongod(print), f"--dbpath={folder}", f"--port={self.port}", *options]
        command += ["--bind_ip=127.0.0.1", "--nounixsocket", "--wiredTigerCacheSizeGB=0.25"]
        command += ["--wiredTigerEngineConfigString=log=(file_max=10MB,prealloc=false)"]
        self.process = Background(
            command, folder / "log", env=env | {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"}
        )

    def command(self, *arguments, **fields):
        with pymongo.MongoClient(self.host, directConnection=True, heartbeatFrequencyMS=500) as client:
            return client.admin.command(*arguments, **fields)

    def is_primary(self):
        return self.process.process.poll() is None and self.command("hello")["isWritablePrimary"]

    def close(self):
        self.process.process.kill()
        self.process.wait()


class ReplicaSet:
    def __init__(self, members, password):
        self.members = members
        self.password = password
        hosts = ",".join(each.host for each in members)
        self.uri = f"mongodb://me:{password}@{hosts}/tuning?replicaSet=own&authSource=admin"

    def primary(self):
        return wait_for(lambda: next((each for each in self.members if each.is_primary()), None), "a primary")


@contextlib.contextmanager
def replica_set(sandbox):
    key = sandbox.folder / "key"
    key.touch(0o600)
    key.write_text(secrets.token_hex(24))
    env = {name: value for name, value in sandbox.env.items() if value != sandbox.id}
    options = ("--replSet=own", f"--keyFile={key}", "--oplogSize=64")
    with contextlib.ExitStack() as stack:
        members = [
            stack.enter_context(
                contextlib.closing(Server(sandbox.folder / f"member-{number}", env, *options))
            )
            for number in range(3)
        ]
        for each in members:
            each.command("ping")
        config = {
            "_id": "own",
            "members": [{"_id": number, "host": each.host} for number, each in enumerate(members)],
            "settings": {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500},
        }
        members[0].command("replSetInitiate", config)
        cluster = ReplicaSet(members, secrets.token_hex(12))
        rights = [{"role": "readWrite", "db": "tuning"}]
        primary, administrator = cluster.primary(), secrets.token_hex(12)
        primary.command("createUser", "root", pwd=administrator, roles=["root"])
        with pymongo.MongoClient(f"mongodb://root:{administrator}@{primary.host}") as client:
            client.admin.command("createUser", "me", pwd=cluster.password, roles=rights)
        yield cluster
