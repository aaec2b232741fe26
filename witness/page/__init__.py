"""Internal. The status page and the about page: each one HTML file with no outside asset, from JSON."""

from witness.page.html import policy, render, render_about

__all__ = ["policy", "render", "render_about"]
