"""Internal. The C2SP dialect: notes, cosignatures, tiles, log lists, policies and proofs.

Not supported: sign-subtree, the bastion protocol, tlog-mirror, and verifying by Sigsum's hex policy files.
"""
