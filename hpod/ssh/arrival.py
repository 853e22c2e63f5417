"""The first program on the other machine. It is sent as text, and may import only the standard library.

It says what the machine has, unpacks what is sent, and then joins its input and output to the resident.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import platform
import site
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import venv
from collections.abc import Iterator
from pathlib import Path

#: What comes before it on standard output is the login shell's.
MARK = "hpod-arrived "
#: This folder outlasts a login, and its name fits a socket's address. TMPDIR promises neither.
SOCKETS = Path("/tmp")


def socket_path(session: str) -> Path:
    return SOCKETS / f"hpod-ssh-{session}"


def reach(path: Path) -> socket.socket:
    """The resident that listens there, which has to be this user's."""
    if path.lstat().st_uid != os.getuid():
        raise PermissionError(f"{path} belongs to another user")
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(path))
        stack.pop_all()
    return connection


def main() -> None:
    source = open(0, "rb", closefd=False)  # noqa: SIM115  # Python cannot end while a thread reads sys.stdin
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hpod", "ssh")
    facts = {
        "python": "{}.{}".format(*sys.version_info),
        "interpreter": sys.executable,
        "system": sys.platform,
        "processor": platform.machine(),
        "glibc": platform.libc_ver()[1] if platform.libc_ver()[0] == "glibc" else "",
        "parcels": [each.name for each in cache.glob("*")],
    }
    print(MARK + json.dumps(facts), flush=True)
    if not (line := source.readline()):
        return
    plan = json.loads(line)
    try:
        for name, size in plan["sizes"].items():
            if len(parcel := source.read(size)) < size:  # the launcher has gone
                return
            _unpack(parcel, cache / name)
        python = _environment(cache / plan["code"], cache / plan["packages"])
    except OSError as error:
        sys.exit(f"hpod cannot be unpacked into {cache}: {error}. XDG_CACHE_HOME there names another folder.")
    resident = _resident(python, socket_path(plan["session"]))
    print(MARK + "{}", flush=True)
    threading.Thread(target=_pass_input, args=(source, resident), daemon=True).start()
    with contextlib.suppress(OSError):
        while data := resident.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(0)


def _pass_input(source: io.BufferedReader, resident: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.read1():
            resident.sendall(data)
        os._exit(0)


@contextlib.contextmanager
def _draft_of(folder: Path) -> Iterator[Path]:
    """It appears whole or not at all. Of two machines that share a home folder, either may win."""
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as parent:
        draft = Path(parent, folder.name)
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def _unpack(parcel: bytes, folder: Path) -> None:
    with _draft_of(folder) as draft, tarfile.open(fileobj=io.BytesIO(parcel)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # 3.10.11 and older lack it
        archive.extractall(draft)


def _environment(code: Path, packages: Path) -> Path:
    """A Python that finds this hpod first, then hpod's packages, and then all that this Python has."""
    own = [each for each in sys.path if each in (site.getusersitepackages(), *site.getsitepackages())]
    lines = [f"import sys; sys.path.insert(0, {str(code)!a})"]
    lines += [f"import site; site.addsitedir({each!a})" for each in (str(packages), *own)]
    identity = repr((lines, os.path.realpath(sys.executable), sys.version))
    folder = code.with_name(f"python-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]}")
    if not folder.is_dir():
        with _draft_of(folder) as draft:
            venv.create(draft, symlinks=True)
            (next(draft.glob("lib/python*/site-packages")) / "hpod.pth").write_text("\n".join(lines) + "\n")
    return folder / "bin" / "python"


def _resident(python: Path, path: Path) -> socket.socket:
    """The session's resident. A new one gets a session of its own, so that it outlives this login."""
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
        return reach(path)
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen()
        tools = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
        subprocess.Popen(
            [python, "-I", "-m", "hpod.ssh.resident", str(listener.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=os.environ | {"PATH": tools},
            start_new_session=True,
        )
        return reach(path)


if __name__ == "__main__":
    main()
