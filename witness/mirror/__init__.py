"""Internal. Our own copy of a log's leaves, which gives proofs without the registry's help."""

from witness.mirror.mirror import Mirror, Progress
from witness.mirror.outcomes import Broken, CatchingUp, Mismatch, Outcome, Reproduced, Unavailable

__all__ = ["Broken", "CatchingUp", "Mirror", "Mismatch", "Outcome", "Progress", "Reproduced", "Unavailable"]
