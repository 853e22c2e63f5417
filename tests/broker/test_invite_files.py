import pytest

from hpod.model.errors import InputError
from hpod.store.address import Address, parse_address

ADDRESS = Address(port=5555, user="worker", password="made-up")
INVITE = ADDRESS.invite()


def test_an_invite_may_be_wrapped_and_saved_on_windows(tmp_path):
    (tmp_path / "invite").write_bytes(f"\ufeff{INVITE[:30]}\r\n  {INVITE[30:]}\r\n".encode())
    assert parse_address(str(tmp_path / "invite")) == ADDRESS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (INVITE.encode("utf-16"), "line 1 is not UTF-8 text"),
        (f"export HPOD_BROKER={INVITE}".encode(), "does not begin with an invite"),
        (b"mongodb://127.0.0.1/lab\n# the lab's\n", "has several lines"),
    ],
    ids=["utf-16", "export", "uri"],
)
def test_a_file_that_gives_none_is_named_and_not_shown(tmp_path, data, message):
    (tmp_path / "lab.txt").write_bytes(data)
    with pytest.raises(InputError, match=f"lab.txt.* {message}") as caught:
        parse_address(str(tmp_path / "lab.txt"))
    assert INVITE[6:20] not in str(caught.value)
