import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from rich.progress import Progress
from tqdm import tqdm

from hpod.worker.transcript import Transcript


class Terminal:
    """Two files for real libraries to write to."""

    def __init__(self):
        self.transcript = Transcript()
        self.now = 0
        self.log = b""
        self.out = Stream(self, is_errors=False)
        self.err = Stream(self, is_errors=True)

    def wait(self):
        self.now += 1
        self.log += self.transcript.take(self.now)

    def lines(self):
        return (self.log + self.transcript.close(self.now)).decode().splitlines()


class Stream:
    encoding = "utf-8"

    def __init__(self, terminal, is_errors):
        self.terminal = terminal
        self.is_errors = is_errors

    def write(self, text):
        if text:
            self.terminal.now += 1e-6
            self.terminal.log += self.terminal.transcript.write(
                text.encode(), self.is_errors, self.terminal.now
            )

    def flush(self):
        pass


@pytest.mark.parametrize("bars_to", ["err", "out"])
def test_nested_bars_leave_one_line_and_every_print_whole(bars_to):
    terminal = Terminal()
    options = {"file": getattr(terminal, bars_to), "mininterval": 0, "ncols": 70}
    printed = []
    for epoch in tqdm(range(3), desc="epochs", **options):
        for _ in tqdm(range(30), desc="batches", leave=False, **options):
            terminal.wait()
        printed += [f"epoch {epoch} val_loss 1.0", "saved"]
        print(*printed[-2:], sep="\n", file=terminal.out)
    *lines, bar = terminal.lines()
    assert lines == printed
    assert re.fullmatch(r"epochs: 100%\|█+\| 3/3 \[[^\]]*\]", bar)


def test_a_print_behind_a_bar_on_its_own_stream_gets_its_own_line():
    terminal = Terminal()
    for number in tqdm(range(3), file=terminal.out, mininterval=0, postfix={"sizes": [1, 2]}):
        print(f"[info] batch {number}\nnext", file=terminal.out)
        terminal.wait()
    *lines, bar = terminal.lines()
    assert lines == [line for number in range(3) for line in (f"[info] batch {number}", "next")]
    assert bar.startswith("100%") and bar.endswith("sizes=[1, 2]]")


def test_a_bar_is_shown_apart_while_it_runs_and_prints_do_not_wait_for_it():
    terminal = Terminal()
    with tqdm(total=10, file=terminal.err, mininterval=0) as bar:
        bar.update(4)
        print("half way", file=terminal.out)
        terminal.wait()
        assert terminal.log == b"half way\n"
        assert b" 4/10 " in terminal.transcript.unfinished()
    terminal.wait()
    assert b" 4/10 " in terminal.log and terminal.transcript.unfinished() == b""


def test_a_slow_display_of_several_lines_is_kept_once():
    terminal = Terminal()
    console = Console(file=terminal.out, force_terminal=True, width=60, _environ={"TERM": "xterm"})
    with Progress(console=console, auto_refresh=False) as progress:
        tasks = [progress.add_task(name, total=20) for name in ("train", "validate", "test")]
        progress.refresh()
        for step in range(20):
            for task in tasks:
                progress.advance(task)
            if step % 10 == 0:
                console.print(f"[red]step {step}")
            progress.refresh()
            terminal.wait()
    lines = terminal.lines()
    assert lines[:2] == ["step 0", "step 10"]
    assert [(each.split()[0], "100%" in each) for each in lines[2:]] == [
        ("train", True),
        ("validate", True),
        ("test", True),
    ]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("windows\r\nlines\r\n", "windows\nlines\n"),
        ("10%\r20%\r", "20%\n"),
        ("took [00:12, 3 left] in all\r\n", "took [00:12, 3 left] in all\n"),
        ("a long state\rshort\x1b[K\n", "short\n"),
        ("1/9\b\b\b2/9\n", "2/9\n"),
        ("\x1b[1;31mrëd\x1b[0m \x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\n", "rëd link\n"),
        ("kept\n\x1b[2J\x1b[Hafter\n", "kept\nafter\n"),
        ("one\ntwo\n\x1b[2F\x1b[Jthree\n", "three\n"),
        ("\x1b[999999999999Atop  \n\n\tend", "top  \n\n\tend\n"),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_controls_are_applied_wherever_the_pieces_are_cut(written, shown, size):
    transcript = Transcript()
    data = written.encode()
    log = b"".join(transcript.write(data[at : at + size], False, 0) for at in range(0, len(data), size))
    assert (log + transcript.close(0)).decode() == shown


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.binary(min_size=1).map(lambda each: re.sub(rb"[\r\x08\x1b]", b"\n" * 60, each))))
def test_output_without_controls_is_kept_byte_for_byte(pieces):
    pieces.append(b"end\n")
    transcript = Transcript()
    log = b"".join(
        transcript.write(each, True, now) + transcript.take(now) for now, each in enumerate(pieces)
    )
    assert log + transcript.close(len(pieces)) == b"".join(pieces)


def test_an_endless_line_is_passed_on_whole_and_not_held():
    transcript = Transcript()
    log = b"".join(transcript.write(b"x" * 50_000, False, now) + transcript.take(now) for now in range(40))
    assert len(log) >= 1_800_000
    assert log + transcript.close(40) == b"x" * 2_000_000 + b"\n"
