"""A real S3 server, SeaweedFS, on a machine that has nothing but loopback."""

import json
import shutil
import signal

import pytest

from tests.harness import wait_for

WEED = shutil.which("weed") or shutil.which("/usr/local/lib/seaweedfs/bin/weed")
needs_seaweedfs = pytest.mark.skipif(not WEED, reason="needs SeaweedFS, which .ci/system-packages installs")

BUCKET = "tuning"
# Only the owner may make a bucket.
_RIGHTS = {"owner": ["Admin"], "researcher": [f"{each}:{BUCKET}" for each in ("Read", "Write", "List")]}


def _credentials(user):
    return {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": f"{user}-secret"}


class ObjectStore:
    """It has one bucket. The machine's commands reach it as the researcher."""

    def __init__(self, machine):
        self._machine = machine
        machine.env = {
            name: value
            for name, value in machine.env.items()
            if not (name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"))
        }
        machine.env |= _credentials("researcher") | {
            "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        }
        data = machine.folder / "seaweedfs"
        data.mkdir()
        identities = [
            {
                "name": user,
                "credentials": [{"accessKey": user, "secretKey": f"{user}-secret"}],
                "actions": rights,
            }
            for user, rights in _RIGHTS.items()
        ]
        (data / "s3.json").write_text(json.dumps({"identities": identities}))
        self._server = machine.spawn(
            *(WEED, "server", "-ip=127.0.0.1", "-dir=.", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-s3", "-s3.config=s3.json"),
            env={"TMPDIR": str(data), **_credentials("owner")},  # it gives these all rights
            cwd=data,
        )
        wait_for(lambda: "Start Seaweed S3 API Server" in self._server.output, "the S3 server")
        self.ask(f"s3.mkdir({BUCKET!r})")

    def ask(self, expression):
        """The value of an expression over `s3`, the owner's file system."""
        code = f"import json, s3fs; s3 = s3fs.S3FileSystem(); print(json.dumps({expression}))"
        return json.loads(self._machine.python("-c", code, env=_credentials("owner")).stdout)

    def close(self):
        self._server.send(signal.SIGKILL)  # its own way takes 20 s
        self._server.wait()
