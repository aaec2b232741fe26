"""The fields that a redaction or a disclosure names. A misspelt one must not pass as hidden."""

from collections.abc import Sequence

from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.trail.event import Event
from witness.trail.fields import Opening, field_text, holds, read_field


class FieldChoice:
    def __init__(self, only: Sequence[str] = (), without: Sequence[str] = ()) -> None:
        if isinstance(only, str) or isinstance(without, str):
            raise Invalid("fields must be a list of names")
        self._only = [read_field(text) for text in only]
        self._without = [read_field(text) for text in without]
        self._missing = dict.fromkeys([*self._only, *self._without])

    def apply(self, event: Event) -> Opening | None:
        """What is left of an encrypted payload. None for any other, which stays as it is."""
        opening = event.opening
        if not self._only and not self._without:
            return opening
        payload = opening.value if opening else event.payload
        self._missing = {field: None for field in self._missing if not holds(payload, field)}
        try:
            if opening:
                return (opening.only(self._only) if self._only else opening).without(self._without)
            if not event.redacted and (self._only or any(holds(payload, field) for field in self._without)):
                raise Invalid(
                    "it was recorded without encryption, so its payload is shown or removed only whole"
                )
        except Invalid as error:
            raise Invalid(f"event {event.seq}: {error}") from None
        return None

    def require_found(self) -> None:
        for field in self._missing:
            raise Invalid(f"none of these events has the field {quoted(field_text(field))}")
