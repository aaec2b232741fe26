"""Installing the systemd service, and removing it.

A plan is a list of steps, made by only looking at the machine. So it can be shown, whatever would be lost is
refused before the first step, and a plan that was cut short is made again from what is there.
"""
