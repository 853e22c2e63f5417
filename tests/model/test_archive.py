import io
import tarfile

import pytest

from hpod.model import archive
from hpod.model.errors import HpodError


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../outside", tarfile.REGTYPE),
        ("a/../../outside", tarfile.REGTYPE),
        ("{folder}/outside", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_nothing_is_written_outside_the_folder(tmp_path, name, kind):
    entry = tarfile.TarInfo(name.format(folder=tmp_path))
    entry.type, entry.linkname = kind, str(tmp_path)
    with pytest.raises(HpodError, match="no plain file inside"):
        archive.extract(io.BytesIO(entry.tobuf() + bytes(1024)), tmp_path / "inside")
    assert list(tmp_path.rglob("*")) == [tmp_path / "inside"]


def test_a_folder_comes_back_with_its_programs_and_empty_folders(tmp_path):
    (tmp_path / "a/empty").mkdir(parents=True)
    (program := tmp_path / "a/é x.sh").write_text("text")
    program.chmod(0o700)
    archive.extract(io.BytesIO(b"".join(archive.stream(archive.files_under(tmp_path / "a")))), tmp_path / "b")
    assert (tmp_path / "b/empty").is_dir()
    assert (tmp_path / "b/é x.sh").read_text() == "text" and (tmp_path / "b/é x.sh").stat().st_mode & 0o100
