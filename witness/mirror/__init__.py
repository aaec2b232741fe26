"""Internal. Our own copy of a log's leaves, which gives proofs without the registry's help."""

from witness.mirror.mirror import Mirror, Progress
from witness.mirror.outcomes import Broken, Mismatch, Outcome, Reproduced, Unavailable

__all__ = ["Broken", "Mirror", "Mismatch", "Outcome", "Progress", "Reproduced", "Unavailable"]
