"""Posting our lines to configured webhooks: signed, in order, and at least once.

The headers are those of Standard Webhooks, with its Ed25519 scheme `v1a` and the witness's own key.
"""

from base64 import b64encode
from hashlib import sha256

from witness.config.outputs import SubscriberSection, reveal
from witness.core.errors import Outage
from witness.incidents.channels import deliver
from witness.publish.cursor import START, Cursor, Page, page
from witness.publish.publishing import report_delivery
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.signer.keys import Purpose
from witness.store.store import Tx
from witness.system.http import Request
from witness.system.pace import Backoff

_BATCH = 100
_RETRY = 5.0
_ID_PREFIX = Purpose.WEBHOOK.value.decode()  # the signed text begins with it


def jobs(ctx: Context) -> list[Job]:
    return [
        Job(section.subject, Stage.DELIVER, _RETRY, Subscription(ctx, section).deliver, (Cue.RELEASED,))
        for section in ctx.config.subscriber
    ]


class Subscription:
    def __init__(self, ctx: Context, section: SubscriberSection) -> None:
        self._ctx = ctx
        self._section = section
        self._url = reveal(section.webhook, section.subject)
        self._value = f"subscriber/{section.name}"
        self._backoff = Backoff(ctx.clock, _RETRY)

    async def deliver(self) -> None:
        ctx = self._ctx
        while self._backoff.due and (owed := await self._owed()).lines:
            try:
                await deliver(ctx.http, self._request(owed.body()))
            except Outage as outage:
                self._backoff.record(worked=False)
                await report_delivery(ctx, self._section.subject, str(outage))
                return
            self._backoff.record(worked=True)
            await report_delivery(ctx, self._section.subject, None)
            await self._advance(owed.cursor)

    async def _owed(self) -> Page:
        released = await self._ctx.signer.release()

        def read(tx: Tx) -> Page:
            cursor = Cursor.parse(tx.values.get(self._value, START))
            return page(tx, cursor, self._section.registry, _BATCH, released)

        return await self._ctx.store.read(read)

    async def _advance(self, cursor: Cursor) -> None:
        # Only a runner needs it in state.json, where each change costs a publication.
        public = self._ctx.config.node.publish_first
        await self._ctx.store.write(lambda tx: tx.values.set(self._value, str(cursor), public=public))

    def _request(self, body: bytes) -> Request:
        now = self._ctx.clock.now()
        id, seconds = _ID_PREFIX + sha256(body).hexdigest()[:32], str(now // 1000)
        signature = self._ctx.signer.bound_to(Purpose.WEBHOOK, now).sign(f"{id}.{seconds}.".encode() + body)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": seconds,
            "webhook-signature": f"v1a,{b64encode(signature).decode()}",
        }
        return Request(self._url, "POST", body, headers)
