"""What became of a run's rows, as the closing line that says so."""

from collections import Counter
from dataclasses import dataclass, field

from dpgcli.judge.base import is_valid, was_judged
from dpgcli.models.budget import Usage
from dpgcli.records import Derivation, Record
from dpgcli.text import counted, dollars


@dataclass
class Tally:
    files: int = 0
    rows: int = 0
    failed: int = 0
    cut_off: int = 0
    judged: int = 0
    invalid: int = 0
    fallbacks: Counter[str] = field(default_factory=Counter)

    def add(self, record: Record) -> None:
        self.rows += 1
        self.failed += bool(record.error)
        if isinstance(record, Derivation):
            self.cut_off += bool(getattr(record, "cut_off", False))
            self.fallbacks.update(filter(None, [record.fallback]))
        elif was_judged(record) and not record.error:
            self.judged += 1
            self.invalid += not is_valid(record)

    def summary(self, usage: Usage, seconds: float) -> str:
        rows = [self._rows(), f"{self.failed:,} failed"]
        if self.fallbacks:
            reasons = ", ".join(f"{reason} {number:,}" for reason, number in self.fallbacks.most_common())
            rows.append(f"{self.fallbacks.total():,} fell back ({reasons})")
        if self.invalid:
            rows.append(f"{self.invalid:,} invalid")
        if self.cut_off:
            rows.append(f"{self.cut_off:,} cut off at the token limit or in a loop")
        calls = f"{counted(usage.calls, 'call')} made, {usage.cached:,} cached"
        return f"{', '.join(rows)} | {calls} | {spending(usage)} | {seconds:.1f} s"

    def plan(self, usage: Usage) -> str:
        calls = f"{counted(usage.calls, 'call')} to make, {usage.cached:,} cached"
        return f"Dry run: {self._rows()} | {calls} | estimated {spending(usage)}"

    def _rows(self) -> str:
        return counted(self.rows, "row") + (f" in {self.files} files" if self.files > 1 else "")


def spending(usage: Usage) -> str:
    cost = dollars(usage.cost)
    if usage.unpriced:
        cost = (
            f"{cost} and {counted(usage.unpriced, 'call')} of unknown cost" if usage.cost else "cost unknown"
        )
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out | {cost}"
