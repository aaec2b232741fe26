"""Pushing a countersignature to the registry, and the receipt that it signs for it."""

import re
from dataclasses import dataclass

from witness.core.encoding import printable
from witness.core.errors import BadSignature, Invalid
from witness.core.head import Head, LogId
from witness.core.jsontext import as_object
from witness.f916.client import RegistryClient
from witness.f916.heads import RegistryPin

_NUMBERS = re.compile(r".*:([0-9]{1,16}):[^:]+:[0-9]+:[0-9a-f]{64}:([0-9]{1,16})")


def receipt_payload(log: LogId, size: int, root: bytes, witness_id: int, epoch: int, received_at: int) -> str:
    return (
        f"1f916.witness-receipt.v1:{log.origin}:{witness_id}:{epoch}:{log.name}:{size}:{root.hex()}"
        f":{received_at}"
    )


@dataclass(frozen=True, slots=True)
class Receipt:
    payload: str
    sig: str
    received_at: int


@dataclass(frozen=True, slots=True)
class Declined:
    """The registry keeps only a witness's largest head, and says that it has a larger one."""

    reason: str


def open_receipt(value: object, pin: RegistryPin, witness_id: int, head: Head) -> Receipt:
    """Verify that `{payload, sig}` is the registry's receipt for this witness and this head."""
    receipt = as_object(value, "the receipt")
    payload = receipt.get("payload")
    if not isinstance(payload, str) or len(payload) > 2000 or not (numbers := _NUMBERS.fullmatch(payload)):
        raise Invalid("the receipt's payload is malformed")
    epoch, received_at = map(int, numbers.groups())
    if payload != receipt_payload(head.log, head.size, head.root, witness_id, epoch, received_at):
        raise Invalid("the receipt is for another witness or another head")
    # A repeated push gets the original receipt, which may be from before a rotation.
    keys = [pin.key, *(former.key for former in pin.retired if received_at < former.retired_at)]
    if not any(key.verifies_text(receipt.get("sig"), payload.encode()) for key in keys):
        raise BadSignature(f"the receipt's signature does not verify under the key {pin.key}")
    return Receipt(payload, receipt["sig"], received_at)


async def push(
    client: RegistryClient, pin: RegistryPin, witness_id: int, head: Head, witness_sig: str
) -> Receipt | Declined:
    """Raises `Outage`, or `Invalid` for a bad receipt."""
    body = {"log": head.log.name, "tree_size": head.size, "root": head.root.hex(), "witness_sig": witness_sig}
    answer = await client.post(f"/api/witnesses/{witness_id}/countersignatures", body, spare=True)
    if answer.get("accepted") is False:
        return Declined(printable(answer.get("reason"), 120))
    return open_receipt(answer.get("receipt"), pin, witness_id, head)
