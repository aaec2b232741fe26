"""Targets that parse the logs' entries, and the proofs of them."""

from contextlib import suppress

from cryptography import x509

from tests.fuzz.table import target
from tests.support.entrylogs import EntryLog, certificate, ct_entry, go_record, rekor_entry, sigsum_leaf
from witness.config.watches import Format
from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid
from witness.core.jsontext import load_object
from witness.core.merkle import leaf_hash
from witness.watch import bundles, entries, proofs
from witness.watch.stretch import Stretch

_LOG = EntryLog()


def _entries():
    signed = rekor_entry(certificate(x509.RFC822Name("me@example.com")))
    return [ct_entry("a.example")[0], ct_entry("a.example", pre=True)[0], signed, sigsum_leaf(b"key")]


@target(_entries)
def log_entry(data):
    """One that cannot be read must still be described, since it is reported."""
    read = []
    for format in (Format.CT, Format.REKOR, Format.SIGSUM, Format.SUMDB):
        proofs.describe(format, data)
        with suppress(Invalid):
            read.append(entries.read(format, data))
    return read


@target(lambda: [ct_entry("a.example", pre=True)[1] * 2, b"\0\1a\0\0", go_record("a.example") * 2])
def entry_bundle(data):
    cut = []
    for cutter in (bundles.tile_leaves, bundles.prefixed, bundles.records):
        with suppress(Invalid):
            cut += cutter(data, 256)
    return cut


def _proofs():
    if not _LOG.served:
        _LOG.add(b"one", b"two", b"three")
    stretch = Stretch(_LOG.head(), 0, _LOG.served, [*map(leaf_hash, _LOG.served)], {})
    return [proofs.make(stretch, 1, Format.OPAQUE)]


@target(_proofs)
def entry_proof(data):
    document = load_object(data, "the file")
    with suppress(Invalid):
        raise AssertionError(proofs.check(document, PrivateKey().public_key))
    proved = proofs.check(document, _LOG.signer.key)
    assert proved.entry == _LOG.served[proved.at]
    return True
