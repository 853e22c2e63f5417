"""A stand-in for the user's git repository, as it was at the submit.

It borrows the repository's objects, which git only reads. Its HEAD, references and index are its own, and
it has no hooks and nowhere to push, so no git command in a trial can change anything of the user's.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from hpod.model.experiment import Checkout, Code
from hpod.model.pickles import PICKLED
from hpod.runtime import git
from hpod.runtime.workspace import GIT_TOP

_PLAIN_MODES = ("100644", "100755")


def imitate(code: Code, unpacked: Path) -> None:
    """Leave it in the unpacked snapshot, if this machine has the repository."""
    if code.checkout is None:
        return
    top = Path(os.path.normpath(os.path.join(code.folder, code.checkout.top)))
    common = git.run(top, "rev-parse", "--git-common-dir")
    if common is None:
        return
    own = unpacked / ".git"
    git.make_empty(own)
    _write(own / GIT_TOP, code.checkout.top)
    _write(own / "objects/info/alternates", f"{top / common / 'objects'}\n")
    if (top / common / "shallow").exists():
        shutil.copyfile(top / common / "shallow", own / "shallow")
    _write_references(own, top, code.checkout)
    _write_config(own, top, code.checkout)
    _write_exclusions(own, top / common, code)
    if code.checkout.commit and not _write_index(own, top, code, code.checkout.commit):
        shutil.rmtree(own)  # another repository at the same path


def _write(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))


def _write_references(own: Path, top: Path, checkout: Checkout) -> None:
    listing = git.run(top, "for-each-ref", "--format=%(refname) %(objectname)") or ""
    commits = dict(line.split(" ") for line in listing.splitlines())
    if checkout.branch and checkout.commit:
        commits[checkout.branch] = checkout.commit
    _write(own / "packed-refs", "".join(f"{commit} {name}\n" for name, commit in commits.items()))
    _write(own / "HEAD", f"ref: {checkout.branch}\n" if checkout.branch else f"{checkout.commit}\n")


def _write_config(own: Path, top: Path, checkout: Checkout) -> None:
    wanted = r"^(user\.(name|email)|remote\..*\.url|core\.(autocrlf|filemode))$"
    found = git.names(git.run(top, "config", "--local", "-z", "--get-regexp", wanted))
    values = dict(each.partition("\n")[::2] for each in found)
    for key in [each for each in values if each.startswith("remote.")]:
        values[key.removesuffix("url") + "pushurl"] = "/a-trial-cannot-push"
    lines = ["[core]", "excludesFile = .git/exclude", "[gc]", "auto = 0"]
    if len(checkout.commit or "") == 64:
        lines += ["[core]", "repositoryFormatVersion = 1", "[extensions]", "objectFormat = sha256"]
    _write(own / "config", "\n".join(lines) + "\n")
    for key, value in values.items():
        git.run(own, "config", "--file", "config", key, value)


def _write_exclusions(own: Path, common: Path, code: Code) -> None:
    """What hpod has added to the working directory does not make it dirty."""
    assert code.checkout is not None
    inside = Path(*Path(code.folder).parts[len(Path(code.folder).parts) - code.checkout.top.count("..") :])
    linked = (os.path.normpath(inside / each) for each in (*code.links, *code.neighbours))
    lines = [f"{PICKLED}.*", "__pycache__/", *(f"/{each}" for each in linked if not each.startswith(".."))]
    if (common / "info/exclude").is_file():
        lines.append(os.fsdecode((common / "info/exclude").read_bytes()))
    _write(own / "exclude", "\n".join(lines) + "\n")


def _write_index(own: Path, top: Path, code: Code, commit: str) -> bool:
    """Tracked files that a trial gets no copy of are marked, so that they do not look deleted."""
    private = ("--git-dir", str(own), "--work-tree", str(own), "-c", "core.splitIndex=false")
    if git.run(own, *private, "read-tree", commit) is None:
        return False
    absent = []
    for line in git.names(git.run(own, *private, "ls-files", "--stage", "-z")):
        facts, _, name = line.partition("\t")
        inside = os.path.relpath(top / name, code.folder)
        copied = not inside.startswith("../") and (own.parent / inside).is_file()
        if not facts.startswith(_PLAIN_MODES) or (not copied and os.path.lexists(top / name)):
            absent.append(name)
    git.run(own, *private, "update-index", "--skip-worktree", "-z", "--stdin", feed="\0".join(absent))
    return True
