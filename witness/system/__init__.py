"""Internal. The outside world: the clock, files and HTTP, each in a form that a test can replace."""
