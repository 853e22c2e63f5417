"""What a run has dealt and found."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator

from scripts.chaos_run.checker import FINDINGS, Finding
from scripts.chaos_run.evidence import Evidence
from scripts.chaos_run.plans import FEATURES, Plan


class Summary:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.experiments = 0
        self._trials = 0
        self._by_feature: dict[str, Counter[str]] = {each: Counter() for each in FEATURES}
        self._winners: Counter[str] = Counter()
        self._began = time.monotonic()

    def add(self, plan: Plan, evidence: Evidence, faults: int, findings: list[Finding]) -> None:
        self.findings += findings
        self.experiments += 1
        self._trials += len(evidence.trials)
        for feature in plan.features:
            self._by_feature[feature].update(experiments=1, faults=faults, findings=len(findings))
        winner = evidence.winner
        is_exact = "error" not in winner and winner["checkpoint_step"] == winner["score_step"]
        self._winners["not judged" if findings else "exact" if is_exact else "flagged"] += 1

    def lines(self, dealt: Counter[str]) -> Iterator[str]:
        yield f"\n{'fault':22}{'dealt':>6}"
        for kind, times in sorted(dealt.items()):
            yield f"{kind:22}{times:6}"
        columns = ("experiments", "faults", "findings")
        yield f"\n{'feature':16}" + "".join(f"{each:>12}" for each in columns)
        for feature, counts in self._by_feature.items():
            if counts:
                yield f"{feature:16}" + "".join(f"{counts[each]:12}" for each in columns)
        yield "\nThe winners' weights: " + ", ".join(
            f"{n} {word}" for word, n in sorted(self._winners.items())
        )
        found = Counter(each.kind for each in self.findings)
        yield (
            f"{dealt.total()} faults, {self.experiments} experiments, {self._trials} trials, "
            f"{time.monotonic() - self._began:.0f} s: "
            + ", ".join(f"{found[each]} {each}" for each in FINDINGS)
        )
