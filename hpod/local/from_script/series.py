"""The values that a script gave under one name, and which such series makes the best objective."""

from __future__ import annotations

from dataclasses import dataclass, field

from hpod.local.from_script.metric_names import Kind, Meaning, Split


@dataclass
class Series:
    name: str
    meaning: Meaning
    split: Split | None  # also from the rest of its line
    values: list[float] = field(default_factory=list)
    is_partial: bool = False  # each value is of one batch, class or fold
    #: How it is heard: by a pattern, by a library under `listen`, or with neither by `hpod.report`.
    pattern: str | None = None
    listen: str | None = None
    line: str = ""  # the first that it was printed in
    epochs: list[int] = field(default_factory=list)  # the epoch that was printed last, at each value
    last_epoch: int | None = None  # the 30 of `epoch 2/30`
    steps: list[int] = field(default_factory=list)  # those that it was logged with

    @property
    def is_held_out(self) -> bool:
        """Whether it says how a model does on data that it has not seen. An agent's reward does."""
        is_apart = self.split in (Split.VALIDATION, Split.TEST)
        return (is_apart or self.meaning.kind is Kind.REWARD) and not self.is_partial

    @property
    def rank(self) -> tuple[int, ...]:
        """Lower is better."""
        meaning = self.meaning
        return (
            self._standing,
            meaning.is_record,
            len(self.values) < 2,
            len(self.values) > 1 and len(set(self.values)) == 1,
            meaning.kind >= Kind.ONE_SIDED,
            meaning.split is not self.split,
            meaning.kind,
            meaning.kind is Kind.REWARD and not meaning.is_average,
            meaning.other_words,
            self.pattern is not None,  # what is logged is not rounded
        )

    @property
    def _standing(self) -> int:
        is_apart = self.split in (Split.VALIDATION, Split.TEST)
        if self.is_partial:
            return 4 if is_apart else 7
        if is_apart:
            return 0 if self.split is Split.VALIDATION else 1
        if self.meaning.kind is Kind.REWARD:
            return 2
        if self.split is None:
            return 5 if self.meaning.kind is Kind.LOSS else 3
        return 6
