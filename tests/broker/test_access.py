"""Who gets in, and what each role can do. MongoDB itself refuses the rest."""

import dataclasses
import datetime
import ssl
import stat

import pytest
from cryptography import x509

from hpod.broker import certificates
from hpod.model.errors import BrokerAwayError, BrokerError
from hpod.store import admin, schema
from hpod.store.address import parse_address
from hpod.store.home import Home
from hpod.store.store import Store
from tests.broker import job
from tests.broker.support import address_of, refusal, status
from tests.harness import Sandbox

COLLECTIONS = [*schema.COLLECTIONS, schema.BELL]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("tls"))
    sandbox.hpod("broker", "start", "--host", "127.0.0.1", timeout=900)
    yield sandbox
    sandbox.close()


def invited(sandbox, role, *options):
    return parse_address(sandbox.hpod("broker", "invite", "--role", role, *options).stdout)


def connect(address):
    return Store.at(lambda: address, patience_s=0)


def rights(address):
    """The collections on which each action goes through. No action changes anything."""
    nothing = {"_id": "nothing"}
    actions = {
        "find": lambda each: each.find_one(nothing),
        "insert": lambda each: each.database.command("insert", each.name, documents=[{"_id": ["invalid"]}]),
        "update": lambda each: each.update_one(nothing, {"$set": {"a": 1}}),
        "remove": lambda each: each.delete_one(nothing),
    }
    allowed = {name: set() for name in actions}
    with connect(address) as store:
        for name, action in actions.items():
            for collection in COLLECTIONS:
                try:
                    store.connection.write(lambda db, act=action, on=collection: act(db[on]))
                    allowed[name].add(collection)
                except BrokerError as error:
                    assert "refused" in str(error)
    return allowed


def test_without_credentials_nothing_is_read_or_written(shared_broker, secured):
    for sandbox in (shared_broker, secured):
        anonymous = dataclasses.replace(address_of(sandbox), user=None, password=None)
        assert not any(rights(anonymous).values())
        with connect(anonymous) as store, pytest.raises(BrokerError, match="refused"):
            store.connection.write(lambda db: db.client.admin.command("createUser", "x", pwd="x", roles=[]))
    done = secured.hpod("driver", "--broker", f"mongodb://{address_of(shared_broker)}", code=3)
    assert "refused" in refusal(done)


def test_a_wrong_password_is_refused(secured):
    wrong = dataclasses.replace(address_of(secured), password="wrong")
    assert "refused these credentials" in refusal(secured.hpod("driver", "--broker", wrong.invite(), code=3))


def test_a_viewer_only_reads(secured):
    allowed = rights(invited(secured, "viewer"))
    assert allowed == {"find": set(COLLECTIONS), "insert": set(), "update": set(), "remove": set()}


def test_a_worker_cannot_submit_or_change_code_or_results(secured):
    allowed = rights(invited(secured, "worker"))
    what_to_run = {"experiments", "revisions", "code.files", "code.chunks"}
    decisions = {"request", "rounds", "trials", "memories", "drivers", "meta"}
    assert what_to_run <= allowed["find"]
    assert not (what_to_run | decisions | {"work"}) & allowed["insert"]
    assert (allowed["update"], allowed["remove"]) == ({"work", "supervisors"}, {"logs", "slices"})


def test_a_user_does_everything_but_invite(secured):
    user = invited(secured, "user")
    assert all(each == set(COLLECTIONS) for each in rights(user).values())
    with connect(user) as store, pytest.raises(BrokerError, match="lack the right"):
        store.connection.write(lambda db: db.client.admin.command("createUser", "x", pwd="x", roles=[]))


@pytest.mark.slow
def test_revoking_ends_an_invite_and_its_open_connections(secured):
    address = invited(secured, "user", "--name", "ada")
    assert {"name": "ada", "role": "user"}.items() <= next(
        each for each in status(secured)["invites"] if each["name"] == "ada"
    ).items()
    assert "named ada already" in refusal(secured.hpod("broker", "invite", "--name", "ada", code=2))
    assert "Did you mean ada?" in refusal(secured.hpod("broker", "revoke", "adam", code=2))
    with connect(address) as store:
        store.settings()
        secured.hpod("broker", "revoke", "ada")
        with pytest.raises(BrokerError, match="revoked"):
            store.settings()
        invited(secured, "user", "--name", "ada")
        with pytest.raises(BrokerError, match="revoked"):
            store.settings()
    assert "revoked" in refusal(secured.hpod("driver", "--broker", address.invite(), code=3))


def test_another_authority_is_refused(secured, tmp_path):
    other = certificates.ensure(Home(tmp_path), ["127.0.0.1"]).authority
    invite = dataclasses.replace(address_of(secured), authority=other).invite()
    assert "certificate does not match" in refusal(secured.hpod("driver", "--broker", invite, code=3))


def test_plain_text_is_refused_by_a_tls_broker(secured):
    plain = dataclasses.replace(address_of(secured), authority=None)
    with connect(plain) as store, pytest.raises(BrokerAwayError, match="If it uses TLS now"):
        store.settings()


def test_an_invite_is_one_line_that_works_from_a_file_and_is_checked(secured):
    done = secured.hpod("broker", "invite")
    assert len(done.stdout.split()) == 1
    assert "listens only on this machine" in done.stderr
    with connect(parse_address(str(secured.write("invite", done.stdout)))) as store:
        assert store.settings().lease_s == 30
    assert "cut short" in refusal(secured.hpod("driver", "--broker", done.stdout[:200], code=2))
    uncertified = secured.hpod("broker", "invite", "--host", "elsewhere.test", code=2)
    assert "--advertise elsewhere.test" in refusal(uncertified)


def test_secrets_are_in_private_files_and_in_no_log_or_process(secured):
    invite = invited(secured, "worker")
    with connect(invite) as store:
        store.settings()
    secrets = [address_of(secured).password, invite.password, "PRIVATE KEY"]
    assert stat.S_IMODE(secured.home.stat().st_mode) == 0o700
    holders = {
        str(file.relative_to(secured.home)): stat.S_IMODE(file.stat().st_mode)
        for file in secured.home.rglob("*")
        if file.is_file() and any(each.encode() in file.read_bytes() for each in secrets)
    }
    private = ["broker.json", "credentials.json", "tls/authority-key.pem", "tls/server.pem"]
    assert holders == dict.fromkeys(private, 0o600)
    shown = [repr((each.cmdline(), each.environ())) for each in secured.processes()]
    shown += [secured.hpod("broker", "status", *options).stdout for options in ([], ["--json"])]
    assert not [secret for secret in secrets for text in shown if secret in text]


def test_the_default_broker_listens_on_loopback_only(shared_broker):
    (mongod,) = (each for each in shared_broker.processes() if each.name() == "mongod")
    assert {each.laddr.ip for each in mongod.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}


def test_the_certificate_is_renewed_under_the_same_authority(tmp_path):
    home, now = Home(tmp_path), datetime.datetime.now(datetime.timezone.utc)
    first = certificates.ensure(home, ["node7"], now)
    assert certificates.ensure(home, ["node7"], now + datetime.timedelta(days=300)) == first
    renewed = certificates.ensure(home, ["node7"], now + datetime.timedelta(days=350))
    assert (renewed.serial != first.serial, renewed.authority) == (True, first.authority)
    server = x509.load_pem_x509_certificate(renewed.server_file.read_bytes())
    server.verify_directly_issued_by(x509.load_pem_x509_certificate(first.authority.encode()))
    assert certificates.covers(home, "node7")


def test_a_running_broker_takes_a_new_certificate(secured):
    address = address_of(secured)
    later = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
    issued = certificates.ensure(Home(secured.home), ["127.0.0.1", "node7"], later)
    with connect(address) as store:
        admin.reload_certificate(store.connection)
        assert store.settings().lease_s == 30
    served = ssl.get_server_certificate((address.host, address.port), ca_certs=str(issued.authority_file))
    assert x509.load_pem_x509_certificate(served.encode()).serial_number == issued.serial


@pytest.mark.slow
def test_each_role_has_the_rights_that_its_commands_need(own, secured):
    def invite(role):
        return {"HPOD_BROKER": invited(secured, role).invite()}

    user, worker, viewer = invite("user"), invite("worker"), invite("viewer")
    file = job.write(own, 1)
    assert "lack the right" in refusal(own.hpod("submit", file, env=viewer, code=3))
    own.hpod("submit", file, env=user)
    assert "lack the right" in refusal(own.hpod("cancel", "job", env=viewer, code=3))
    assert "lack the right" in refusal(own.hpod("update", "job", "--set=max_steps=1", env=worker, code=3))
    supervisor = own.start("worker", "--cpu", "--workers", 1, env=worker)
    own.hpod("wait", "job", env=viewer)
    assert supervisor.stop() == 0
    assert "done with 1" in own.hpod("logs", "job", 0, env=viewer).stdout
    own.hpod("best", "job", "--checkpoint", own.folder / "best", env=viewer)
    assert "lack the right" in refusal(own.hpod("delete", "job", env=viewer, code=3))
    assert "the experiment job" in own.hpod("broker", "backup", own.folder / "backup", env=user).stdout
    own.hpod("delete", "job", env=user)
    assert not own.home.exists()
