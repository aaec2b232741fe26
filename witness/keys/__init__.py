"""Internal. The witness's own keys: where they are kept, which one signs, and changing it."""

from witness.keys.identity import Identity, PublicIdentity, load_identity
from witness.keys.sources import create_key, has_key, secret_variables

__all__ = ["Identity", "PublicIdentity", "create_key", "has_key", "load_identity", "secret_variables"]
