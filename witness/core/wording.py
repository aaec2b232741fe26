"""Nouns that agree with their number."""


def noun_for(count: float, one: str, many: str | None = None) -> str:
    """`many` is for a plural that is not `one` and an s. Either may carry its verb: "line is", "lines are"."""
    return one if count == 1 else many or f"{one}s"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {noun_for(count, one, many)}"
