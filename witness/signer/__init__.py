"""Internal. The only code that signs a head. In the order to read it:

    rule, fence, recovery   every decision, with no I/O and no clock
    signer, lines, origins  an offered head becomes a mark and a signature, in one transaction
    journal, marker         the second record, and telling a record from its copy
    release                 the one way out for a signature
    merge, custodian        taking in what our key has signed, and when a store becomes the original

Invariants:
- A log's last head moves forward only by the rule, or to a head that our key has vouched for already.
- A log's last head extends its mark, and every released signature is of a prefix of that mark.
- A signature leaves only after its mark is in the store and in the journal.
"""
