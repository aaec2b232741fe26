"""Internal. The status page: one HTML file with no script and no outside asset, from a JSON snapshot."""

from witness.page.html import policy, render

__all__ = ["policy", "render"]
