"""Internal. What the parts of a running node share: its context, and how its jobs run."""
