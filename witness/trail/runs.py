"""Sets of event numbers, kept as runs so that a million neighbours cost no more than one."""

from bisect import bisect_right
from collections.abc import Iterable


class Runs:
    def __init__(self, spans: Iterable[tuple[int, int]] = ()) -> None:
        self.spans: list[tuple[int, int]] = []  # first and last, ascending and apart
        for span in sorted(spans):
            self.add(*span)

    @classmethod
    def of(cls, numbers: Iterable[int]) -> "Runs":
        return cls((number, number) for number in numbers)

    def add(self, first: int, last: int) -> None:
        """Spans must come in the order of their first numbers."""
        if self.spans and first <= self.spans[-1][1] + 1:
            first, before = self.spans.pop()
            last = max(last, before)
        self.spans.append((first, last))

    def remove(self, first: int, last: int) -> None:
        low = bisect_right(self.spans, first - 1, key=lambda span: span[1])
        high = bisect_right(self.spans, last, key=lambda span: span[0])
        if first <= last and low < high:
            ends = (self.spans[low][0], first - 1), (last + 1, self.spans[high - 1][1])
            self.spans[low:high] = [(start, end) for start, end in ends if start <= end]

    def meets(self, first: int, last: int) -> bool:
        index = bisect_right(self.spans, last, key=lambda span: span[0])
        return index > 0 and self.spans[index - 1][1] >= first

    def __contains__(self, number: int) -> bool:
        return self.meets(number, number)

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.spans)

    def __str__(self) -> str:
        shown = [str(first) if first == last else f"{first}-{last}" for first, last in self.spans[:20]]
        return ", ".join(shown) + (", …" if len(self.spans) > 20 else "")


def events(first: int, last: int) -> str:
    return f"event {first}" if first == last else f"events {first} to {last}"
