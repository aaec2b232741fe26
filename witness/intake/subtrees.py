"""The sign-subtree call (c2sp.org/tlog-witness), from a request's body to its outcome.

It causes no finding: the checkpoint that comes with it need not carry the log's signature.
"""

from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.subtree import SignSubtree
from witness.core.errors import BadSignature
from witness.runtime.context import Context
from witness.signer.subtrees import Withheld


def is_offered(ctx: Context) -> bool:
    """Only ML-DSA-44 cosignatures can cover a subtree."""
    vkeys = ctx.signer.vkeys(ctx.identity.key_at(ctx.clock.now())) if ctx.signer.setup.cosigns else []
    return any(VerifierKey.parse(vkey).type is KeyType.ML_DSA_44 for vkey in vkeys)


async def sign_subtree(ctx: Context, body: bytes) -> str | Withheld:
    """Gives the signature lines. Raises `UnknownLog`, `BadSignature`, or `Invalid` for a malformed request."""
    request, signer = SignSubtree.parse(body), ctx.signer
    ctx.pins.locate(request.note.checkpoint.origin)
    ours = [vkey for key in await ctx.store.read(signer.counting_keys) for vkey in signer.vkeys(key)]
    if not request.note.verify(map(VerifierKey.parse, ours)):
        raise BadSignature("the checkpoint has no cosignature of this witness")
    # A write takes its turn, so that no stop or halt is committed between the checks and the signature.
    outcome = await ctx.store.write(lambda tx: signer.cosign_subtree(tx, request))
    if isinstance(outcome, Withheld):
        return outcome
    return (await signer.release(outcome.position)).text(outcome) or Withheld.FENCED
