"""An independent witness and gossip monitor for transparency logs.

The public Python API is what `witness.seal`, `witness.trail` and `witness.collect` list in `__all__`.
Every other module is internal and may change in any release.
"""

__version__ = "0.1.0"
