"""Standard output and error as one log, in which a progress bar is one line.

Each stream has a screen of its own, so a line that is printed to one never runs into a bar on the other.
A row enters the log when the cursor has left it for good, in the order in which rows were finished.
"""

from __future__ import annotations

import heapq

from hpod.worker.screen import HEIGHT, Row, Screen

_SETTLING_S = 0.25  # a display of several lines comes back to its first within this time
_ERRORS_CHARACTERS = 4000


class Transcript:
    def __init__(self) -> None:
        self._output = Screen()
        self._errors = Screen()
        self._screens = (self._output, self._errors)
        #: The end of standard error, as far as it has been taken.
        self.errors = ""

    @property
    def is_settling(self) -> bool:
        """Whether a later `take` will give more, even if nothing is written."""
        return any(each.first_open for each in self._screens)

    def write(self, data: bytes, is_errors: bool, now: float) -> bytes:
        """Returns the lines that have scrolled out of any cursor's reach."""
        screen = self._errors if is_errors else self._output
        screen.write(data, now)
        lines = []
        while screen.cursor > HEIGHT:
            lines.append(self._pop(self._finished()[0]))
        return _encoded(lines)

    def take(self, now: float) -> bytes:
        """The lines that will not change any more."""
        lines = []
        while screens := self._finished():
            first = screens[0]
            is_open = first.first_open == 0 and len(screens) == 1  # it holds up no other stream's lines
            if is_open or now - first.rows[0].time < _SETTLING_S:
                break
            lines.append(self._pop(first))
        return _encoded(lines)

    def unfinished(self) -> bytes:
        """What is still being drawn, such as progress bars."""
        rows = (row for screen in self._screens for row in screen.rows[screen.first_open :])
        return _encoded([row.shown for row in rows if row.text.strip()])

    def close(self, now: float) -> bytes:
        """All the rest."""
        for screen in self._screens:
            screen.write(b"", now)
            while len(screen.rows) > screen.cursor and not screen.rows[-1].text.strip():
                screen.rows.pop()
        for row in self._errors.rows:
            self._note_error(row)
        rows = heapq.merge(self._output.rows, self._errors.rows, key=lambda row: row.time)
        return _encoded([row.shown for row in rows])

    def _finished(self) -> list[Screen]:
        """Those that have a row above their cursor, by the age of that row."""
        return sorted((each for each in self._screens if each.cursor), key=lambda each: each.rows[0].time)

    def _pop(self, screen: Screen) -> str:
        row = screen.pop()
        if screen is self._errors:
            self._note_error(row)
        return row.shown

    def _note_error(self, row: Row) -> None:
        self.errors = (self.errors + row.shown)[-_ERRORS_CHARACTERS:]


def _encoded(lines: list[str]) -> bytes:
    return "".join(lines).encode(errors="surrogateescape")
