"""The keys that we brought, and the one way in for a HEAD that somebody shows us."""

from collections.abc import Iterable

from witness.core.errors import BadSignature, UnknownLog
from witness.core.head import Head, Note
from witness.core.jsontext import Json, as_object
from witness.f916.heads import RegistryPin, head_row


class Pins:
    def __init__(self, registries: Iterable[RegistryPin] = ()) -> None:
        self.registries = {pin.origin: pin for pin in registries}

    def open(self, value: object) -> Head:
        """Verify a HEAD. Raises `UnknownLog`, `BadSignature` or `Invalid`."""
        row = as_object(value, "a head")
        # `registry` is unsigned: it only says which key to try first.
        pins = sorted(self.registries.values(), key=lambda pin: pin.origin != row.get("registry"))
        if not pins:
            raise UnknownLog("no registry key is pinned")
        for pin in pins[:-1]:
            try:
                return pin.open(row)
            except BadSignature:
                continue
        return pins[-1].open(row)


def head_json(head: Head) -> Json:
    """The HEAD that `Pins.open` reads."""
    if isinstance(head.signed, Note):
        return {"note": head.signed.text}
    return {"registry": head.log.origin, **head_row(head)}
