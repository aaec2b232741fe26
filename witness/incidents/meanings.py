"""For each kind of incident and each way it ends: what happened, what that proves, and what to do."""

from typing import NamedTuple

from witness.core.findings import Kind


class Meaning(NamedTuple):
    happened: str
    proves: str
    does_not_prove: str
    next: str


_ONLY_UNCHECKED = "Only that this node has not been able to check."
_OUR_WORD = "Nothing to a stranger, who would have only this node's word."
_NOT_THE_LOG = "Anything about a log or its registry."
_ASK_ELSEWHERE = (
    "Repeat the request from another network. If the answer is the same, tell the registry's operator."
)
_ON_EVIDENCE = (
    "This node has stopped signing for this registry. Keep the evidence, check it with "
    "`witness evidence verify FILE --key KEY`, and send it to the registry's operator and to those who rely "
    "on the log. Then follow docs/witness/runbook.md: only `witness incidents resolve` ends this."
)

MEANINGS = {
    Kind.UNREACHABLE: Meaning(
        "The registry gives no usable answer.",
        _ONLY_UNCHECKED,
        "That the registry is at fault: the cause may be this machine or the network.",
        "Check this machine's network with `witness doctor`. The node keeps trying.",
    ),
    Kind.STALE: Meaning(
        "The registry shows a smaller head than this node has already accepted.",
        "Only that an old head was served.",
        "That the log was rolled back: a cache does the same.",
        "Wait. If it outlasts `patience` it becomes `rollback`.",
    ),
    Kind.PROOF_UNAVAILABLE: Meaning(
        "The log has a new head, but this node cannot get a proof that it extends the last one.",
        _ONLY_UNCHECKED,
        "That the new head is bad: a rate limit or a failing route does the same.",
        "Wait, and set `rate` if the answer is 429. If it outlasts `patience` it becomes `proof-withheld`.",
    ),
    Kind.UNRECONCILED: Meaning(
        "A peer holds a signed head that this node cannot yet link to its own.",
        "Only that the two heads have not been compared.",
        "That the heads conflict, or that they agree.",
        "Leave `mirror` on, which settles this without the registry's help. If it outlasts `patience` it "
        "becomes `proof-withheld`.",
    ),
    Kind.PUBLISH_FAILED: Meaning(
        "This node cannot deliver what it has to publish.",
        "That others may not be seeing this node's newest lines.",
        _NOT_THE_LOG,
        "Run `witness doctor`, and check the destination and its credentials. The node keeps trying.",
    ),
    Kind.SIGNING_STOPPED: Meaning(
        "This node has stopped signing and publishing. It still watches, compares and alerts.",
        "That it cannot tell that its record holds all that its key has signed.",
        "That its key has signed two histories, or anything about a log.",
        "Stop every other node with this key, and bring back the newest published files. Then run "
        "`witness store adopt`. This does not end by itself; see docs/witness/runbook.md.",
    ),
    Kind.JOB_FAILING: Meaning(
        "Part of this node's own work is failing.",
        "That this node may not be checking, signing or publishing, and may miss what a log does meanwhile.",
        _NOT_THE_LOG,
        "Run `witness doctor`, and read the node's log. A full disk or a key that is out of reach does this.",
    ),
    Kind.RELOAD_REFUSED: Meaning(
        "This node refused to reload its configuration, and goes on with the old one.",
        "That the changes are not in force, and that the node may not come up again after a restart.",
        _NOT_THE_LOG,
        "Correct the configuration, and reload or restart the node.",
    ),
    Kind.BASTION_DOWN: Meaning(
        "This node cannot keep a connection to its bastion.",
        "That logs which push by way of that bastion get no cosignatures.",
        _NOT_THE_LOG,
        "Check this machine's network, and that the bastion's operator has the key hash that "
        "`witness bastion` prints. The node keeps trying.",
    ),
    Kind.LOG_SILENT: Meaning(
        "The log has sent no head for longer than its `max_silence`.",
        "Only that no head has reached this node.",
        "That the log has stopped, or that it is avoiding this witness.",
        "Check that this node can be reached from outside, then ask the log's operator.",
    ),
    Kind.PEER_SILENT: Meaning(
        "A peer or a feed has gone silent, or cannot be read.",
        "That its view of the logs is not being compared with this node's.",
        "That it agrees, or that it disagrees.",
        "Ask its operator. If it has gone for good, take it out of the configuration.",
    ),
    Kind.PEER_KEY_CHANGED: Meaning(
        "A peer or a feed signs with a key other than the pinned one.",
        "Only that its messages cannot be attributed to it.",
        "That it is an impostor: it may have changed its key without a rotation that both keys signed.",
        "Confirm the new key with its operator by another route, then pin it.",
    ),
    Kind.FEED_REWRITTEN: Meaning(
        "A feed has changed or dropped lines that it published earlier.",
        "That the feed, as served to this node, is not append-only.",
        _NOT_THE_LOG,
        "Ask the feed's operator what happened. Until then, do not rely on the feed's times.",
    ),
    Kind.FEED_REFUSES: Meaning(
        "A feed's witness refuses a log, and this node has found no evidence beside the feed that holds.",
        "Only that the feed no longer stands behind that log's heads.",
        "That the log has forked: a refusal is the feed's word.",
        "Ask the feed's operator for the evidence, and run `witness evidence import FILE`.",
    ),
    Kind.NO_LIVE_SOURCE: Meaning(
        "Every peer and feed is silent or unusable.",
        "That this node compares with nobody, so it would not see a split view.",
        _NOT_THE_LOG,
        "`witness peers` gives each cause. Check this machine's network, or add others with "
        "`witness peers suggest`.",
    ),
    Kind.WATCH_BEHIND: Meaning(
        "The watches on this log are not keeping up with its entries, or cannot read them.",
        "That an entry which you watch for may be in the log, with no alert yet.",
        "That the log is at fault, or that an entry was skipped: reading goes on where it stopped.",
        "Check the [[watch]], and the log's `url` and `api`. If `once` runs out of time, raise `budget`.",
    ),
    Kind.PEER_KEY_ROTATED: Meaning(
        "A peer or a feed has rotated its key, and this node has followed. Nothing is wrong.",
        "That the old key and the new both signed the change.",
        "That its operator made the change: a thief of the old key could have.",
        "Nothing. If its operator disowns the change, pin the key that they name.",
    ),
    Kind.SUBSCRIBER_GONE: Meaning(
        "A subscriber has said that its webhook is gone, and this node has stopped posting to it.",
        "That its URL answered 410.",
        _NOT_THE_LOG,
        "Remove its [[subscriber]] entry, or give it a new webhook, which gets the lines that it missed.",
    ),
    Kind.PROOF_INVALID: Meaning(
        "The registry's proof does not link its new head to the last one. The new head is not signed.",
        _OUR_WORD,
        "That the log has forked: proofs are unsigned, so a proxy can spoil one.",
        _ASK_ELSEWHERE,
    ),
    Kind.BAD_SIGNATURE: Meaning(
        "The registry served a head that the pinned key did not sign. It was refused.",
        _OUR_WORD,
        "That the registry made that head: anybody on the path could have.",
        "Check the pinned `key` against the registry's announcement. " + _ASK_ELSEWHERE,
    ),
    Kind.BAD_HEAD: Meaning(
        "The registry served a malformed head. It was refused.",
        _OUR_WORD,
        "That the log's history has changed: a bug does the same.",
        _ASK_ELSEWHERE,
    ),
    Kind.KEY_CHANGED: Meaning(
        "The registry presents a key other than the pinned one. Nothing signed by that key is accepted.",
        "Only that this node was shown another key.",
        "That the key's owner is the registry, or that it is an impostor.",
        "Confirm the change with the registry's operator by another route. "
        "The node accepts the new key only after `witness registry follow`.",
    ),
    Kind.LEAVES_MISMATCH: Meaning(
        "The rows that the registry serves do not reproduce its signed head.",
        _OUR_WORD,
        "That the signed history has changed: rows are unsigned.",
        _ASK_ELSEWHERE,
    ),
    Kind.ROLLBACK: Meaning(
        "For longer than `patience`, the registry has shown a smaller head than this node has accepted.",
        _OUR_WORD,
        "That the log has forked: an old head is still a true one.",
        "Warn the registry's operator now. If they have restored a backup, new entries will fork the log.",
    ),
    Kind.PROOF_WITHHELD: Meaning(
        "For longer than `patience`, the registry has not linked two heads that it signed.",
        _OUR_WORD,
        "That the heads conflict, although a registry that hides a fork would act like this.",
        "Ask the registry's operator for the proof. Until it comes, do not rely on the unlinked head.",
    ),
    Kind.LOG_VANISHED: Meaning(
        "For longer than `patience`, the registry has left out a log that it used to list.",
        _OUR_WORD,
        "That the log was deleted: it may have been closed or renamed.",
        "Ask the registry's operator. If the log has really ended, run `witness registry retire`.",
    ),
    Kind.FROZEN: Meaning(
        "For longer than `patience`, the registry has kept from this node a newer head that it has signed.",
        _OUR_WORD,
        "That this node is being singled out: a stuck cache does the same.",
        _ASK_ELSEWHERE,
    ),
    Kind.SPLIT_VIEW: Meaning(
        "The log has forked: its key signed two heads that no single history contains.",
        "That the holder of the log's key signed two histories. Anybody with that key can check it offline.",
        "Which history is the true one, or why: a restored backup, a stolen key and deceit look alike.",
        _ON_EVIDENCE,
    ),
    Kind.CHAIN_BROKEN: Meaning(
        "The log's signed tree holds a row that does not link to the row before it.",
        "That the holder of the log's key signed a broken chain. Anybody with that key can check it offline.",
        "That an entry was removed on purpose, or that anybody was shown another history.",
        _ON_EVIDENCE,
    ),
}

FORMER_KEY = Meaning(
    "Evidence has arrived that rests on a key which the registry has given up. It is kept, and halts nothing.",
    "That somebody who holds the former key signed what the evidence shows, at some time.",
    "That the registry misbehaved: a thief of the former key could have made it, and dated it at will.",
    "Ask the registry's operator whether the former key leaked. If it did not, treat this as their misbehaviour.",
)

OF_EVENTS = {
    "former-key": FORMER_KEY,
    "recovered": Meaning(
        "This incident has ended by itself.",
        "That this node no longer sees the fault.",
        "What caused it, or that it will not come back.",
        "Nothing.",
    ),
    "resolved": Meaning(
        "This node's operator has resolved the incident.",
        "Nothing new. The evidence still holds, and stays published.",
        "That the log is honest again. This node accepts only heads that extend its own last head.",
        "Check with `witness status` that the registry is on this node's branch.",
    ),
    "superseded": Meaning(
        "A graver incident has taken this one's place.",
        "Nothing new.",
        "That its cause has gone.",
        "See the graver incident.",
    ),
    "explained": Meaning(
        "This node has read what it can of the fork's two branches.",
        "Where they part and what the listed entries say, by hashes that lead to the log's signed heads.",
        "Which branch is true, or whose a handle is. That an entry was dropped or changed is this node's reading.",
        "Run `witness incidents explain` with the incident's id, for the entries and for which branch the log keeps.",
    ),
    "repeated": Meaning(
        "More evidence has arrived of misbehaviour that the operator has already resolved.",
        "The same misbehaviour again. Somebody still holds or serves the conflicting heads.",
        "That the log has misbehaved anew.",
        "Nothing is halted. If this goes on, ask the registry's operator who still serves those heads.",
    ),
}

SET_ASIDE = Meaning(
    "This node's operator has ended the incident.",
    "Nothing new.",
    "That its cause has gone.",
    "Nothing.",
)

DRILL = Meaning(
    "This is a drill, sent with `witness alerts test`. Nothing is wrong.",
    "That alerts from this node can reach you here.",
    _NOT_THE_LOG,
    "Nothing.",
)
