"""The last lines of one stream as a terminal would show them, without colours."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass

#: A cursor is taken never to climb more lines than this.
HEIGHT = 100
_LONGEST_ROW = 1 << 16
_CONTROL = re.compile(
    r"[\r\x08]|\x1b(?:\[(?P<numbers>[0-?]{0,40})[ -/]*(?P<command>[@-~])"
    r"|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[0-Z^-~])"
)
_CUT_CONTROL = re.compile(r"\x1b(?:\[[0-?]{0,40}|\][^\x07\x1b\n]{0,2000}\x1b?|[()])?\Z")
# Up to the end of a tqdm bar, such as `3/9 [00:01<00:02, 2.1it/s, loss=0.3]`.
_BAR = re.compile(r".{0,1000}? \[\d\d?:[\d:]{2,5}[<,](?:[^\[\]\n]|\[[^\[\]\n]*\])*\] *")


@dataclass(slots=True)
class Row:
    text: str = ""
    time: float = 0.0  # of its last change
    is_redrawn: bool = False  # the cursor has come back to it
    end: str = "\n"

    @property
    def shown(self) -> str:
        """A bar wipes out its last state with spaces."""
        return (self.text.rstrip(" ") if self.is_redrawn else self.text) + self.end


class Screen:
    def __init__(self) -> None:
        self.rows = [Row()]
        self.cursor = 0  # its row
        self._column = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._cut_control = ""
        self._now = 0.0
        self._top = 0  # the row at which the cursor's last climb ended
        self._climbed = 0  # how many rows that was
        self._is_climbing = False
        self._is_adrift = False  # it has climbed, and has not been put at a place in that row
        self._is_inserting = False  # what is printed then gets rows of its own

    @property
    def first_open(self) -> int:
        """The first row that is likely to change again, since a display of several lines is drawn there."""
        is_inside = 0 <= self.cursor - self._top <= self._climbed
        return max(0, self._top) if is_inside else self.cursor

    def write(self, data: bytes, now: float) -> None:
        """Empty `data` ends the stream."""
        self._now = now
        text = self._cut_control + self._decoder.decode(data, final=not data)
        cut = _CUT_CONTROL.search(text) if data else None
        self._cut_control = cut[0] if cut else ""
        text = text.removesuffix(self._cut_control)
        start = 0
        has_controls = any(each in text for each in "\r\x08\x1b")  # far quicker than the pattern
        for control in _CONTROL.finditer(text) if has_controls else ():
            self._print(text[start : control.start()])
            self._obey(control)
            start = control.end()
        self._print(text[start:])

    def pop(self) -> Row:
        """The first row, which must be above the cursor."""
        self.cursor -= 1
        self._top -= 1
        return self.rows.pop(0)

    def _print(self, text: str) -> None:
        # Lines that scroll off at once stay together in one row, which keeps a flood cheap.
        is_at_end = self.cursor == len(self.rows) - 1 and self._column == len(self.rows[-1].text)
        *lines, rest = text.rsplit("\n", HEIGHT + 1 if is_at_end else -1)
        for line in lines:
            self._put(line)
            self._new_line()
        self._put(rest)

    def _put(self, text: str) -> None:
        if not text:
            return
        if len(self.rows[self.cursor].text) > _LONGEST_ROW:
            self.rows[self.cursor].end = ""
            self._new_line()
        if self._is_adrift:  # a print between two refreshes of nested bars would land in the middle of one
            self.rows.insert(self.cursor, Row())
            self._top += 1
            self._move_to(0)
            self._is_inserting = True
        row = self.rows[self.cursor]
        end = self._column + len(text)
        row.is_redrawn |= self._column < len(row.text)
        if self._column == 0 and row.is_redrawn and _BAR.match(text):  # it may be shorter than another's
            row.text = ""
        row.text = row.text[: self._column].ljust(self._column) + text + row.text[end:]
        row.time = self._now
        self._column = end

    def _new_line(self) -> None:
        self._part_from_bar()
        self.rows[self.cursor].time = self._now
        self._descend(1)
        was_inserting = self._is_inserting
        self._move_to(0)
        self._is_adrift = was_inserting

    def _part_from_bar(self) -> None:
        """A line that was printed behind a bar gets a row of its own above it, and the bar goes on."""
        row = self.rows[self.cursor]
        if row.is_redrawn and (bar := _BAR.match(row.text)) and bar.end() < self._column <= len(row.text):
            self.rows.insert(self.cursor, Row(row.text[bar.end() : self._column]))
            row.text = bar[0]
            self._is_inserting = True

    def _descend(self, rows: int) -> None:
        self._is_climbing = False
        self.cursor += rows
        while self.cursor >= len(self.rows):
            self.rows.append(Row(time=self._now))

    def _climb(self, rows: int) -> None:
        self._climbed = rows + (self._climbed if self._is_climbing else 0)
        self._is_climbing = True
        self._is_adrift = self._column > 0
        self._top = self.cursor = max(0, self.cursor - rows)

    def _move_to(self, column: int) -> None:
        self._column = max(0, column)
        self._is_adrift = False
        self._is_inserting = False

    def _obey(self, control: re.Match[str]) -> None:
        command = control["command"] or control[0]
        number = int(control["numbers"]) if (control["numbers"] or "").isdigit() else 0
        distance = min(max(1, number), HEIGHT)
        self.rows[self.cursor].is_redrawn |= command == "\r" and self._column == 0
        if command in ("\r", "E", "F"):
            self._move_to(0)
        if command in ("A", "F"):
            self._climb(distance)
        elif command in ("B", "E"):
            self._descend(distance)
        elif command == "C":
            self._move_to(self._column + distance)
        elif command in ("\x08", "D"):
            self._move_to(self._column - max(1, number))
        elif command == "G":
            self._move_to(distance - 1)
        elif command == "K":
            self._erase(number)
        elif command == "J" and number == 0:  # clearing the whole screen takes nothing out of a log
            self._erase(0)
            del self.rows[self.cursor + 1 :]

    def _erase(self, part: int) -> None:
        """0: from the cursor on. 1: up to it. 2: the whole row."""
        row = self.rows[self.cursor]
        before = row.text[: self._column]
        after = row.text[self._column :]
        row.text = {0: before, 1: " " * len(before) + after}.get(part, "")
        row.time = self._now
        self._is_adrift = False
