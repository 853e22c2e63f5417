"""A mongodb+srv URI, on a machine whose only name server is the test's own."""

import json

import pytest

from tests.broker.support import refusal
from tests.cluster.machines import needs_namespaces
from tests.harness import wait_for

pytestmark = [needs_namespaces, pytest.mark.slow]

URI = "mongodb+srv://me:hunter2@cluster.hpod.test/hpod"
# It answers with the code in its file, and not at all while that is null.
NAME_SERVER = """
import json, socket
import dns.message

server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("ready", flush=True)
while True:
    question, asker = server.recvfrom(4096)
    answer = dns.message.make_response(dns.message.from_wire(question))
    if (code := json.load(open("code"))) is not None:
        answer.set_rcode(code)
        server.sendto(answer.to_wire(), asker)
"""
SILENCE, SERVER_FAILURE, NO_SUCH_NAME = None, 2, 3


def test_a_lookup_that_fails_is_an_outage_and_only_a_missing_name_is_bad_input(machine):
    laptop = machine("laptop")
    laptop.run("mount", "--bind", laptop.write("resolv.conf", "nameserver 127.0.0.1\n"), "/etc/resolv.conf")
    server = laptop.spawn("python", "-c", NAME_SERVER)
    wait_for(lambda: "ready" in server.output, "the name server")

    def said(answer, *command, code):
        laptop.write("code", json.dumps(answer))
        message = refusal(laptop.hpod(*command, code=code))
        assert "hunter2" not in message and "not valid" not in message
        return message

    assert "DNS lookup of its servers timed out" in said(SILENCE, "status", "--broker", URI, code=3)
    assert "lookup of its servers failed" in said(
        SERVER_FAILURE, "broker", "start", "--mongo-uri", URI, code=3
    )
    assert "no SRV record for cluster.hpod.test" in said(NO_SUCH_NAME, "status", "--broker", URI, code=2)
