"""Internal. Verified heads, Merkle proofs, the decision to sign, and findings. No I/O, no clock."""
