"""Internal. Witnessing C2SP logs: pushes, tiles, log lists and other witnesses' monitoring routes."""
