"""Invites for a port that is forwarded to the broker's."""

import pytest

from hpod.broker import certificates
from hpod.model.errors import InputError
from hpod.store.address import parse_address, split_place
from hpod.store.home import Home
from tests.broker.support import refusal
from tests.slow_link import SlowLink


@pytest.mark.parametrize(
    ("place", "parts"),
    [
        ("node7", ("node7", None)),
        ("node7.lab:5555", ("node7.lab", 5555)),
        ("::1", ("::1", None)),
        ("[::1]:5555", ("::1", 5555)),
    ],
)
def test_a_place_is_a_host_with_or_without_a_port(place, parts):
    assert split_place(place) == parts


@pytest.mark.parametrize("place", ["node7:", ":5555", "node7:0", "node7:65536", "node7:ssh", "tcp://a:1"])
def test_anything_else_is_refused(place):
    with pytest.raises(InputError, match="Write it like"):
        split_place(place)


def test_an_invite_for_a_tunnel_works_through_it_and_plain_text_stays_on_loopback(box):
    with SlowLink(box, float("inf")) as tunnel:
        made = box.hpod("broker", "invite", "--host", f"127.0.0.1:{tunnel.address.port}")
        assert "warning" not in made.stderr
        box.hpod("status", env={"HPOD_BROKER": made.stdout})
        assert tunnel.carried["up"] > 0
    elsewhere = box.hpod("broker", "invite", "--host", "gateway.test:5555", code=2)
    assert "--advertise gateway.test:5555`" in refusal(elsewhere)


@pytest.mark.slow
def test_an_advertised_port_is_in_the_invite_and_only_the_name_in_the_certificate(own):
    started = own.hpod("broker", "start", "--host", "127.0.0.1", "--advertise", "gateway.test:5555")
    assert "running at gateway.test:5555 with TLS" in started.stdout
    address = parse_address(own.hpod("broker", "invite").stdout)
    assert (address.host, address.port) == ("gateway.test", 5555)
    assert certificates.covers(Home(own.home), "gateway.test")
