"""One call of Apprise, as a program. The job comes on standard input, where no other process sees its URL.

A failure is explained on standard output in our own words, since Apprise's may quote the URL.
"""

import json
import logging
import sys
import tempfile
from pathlib import Path

import apprise

from witness.core.jsontext import Json, indented


def attempt(job: Json) -> str | None:
    """What went wrong, if anything did."""
    service = apprise.Apprise.instantiate(job["url"])
    if service is None:
        return "Apprise does not understand the URL; compare it with Apprise's manual for that service"
    if "message" not in job:
        return None
    sender = apprise.Apprise(service)
    with tempfile.TemporaryDirectory() as folder:
        files = []
        # Only mail gets the evidence attached: elsewhere a refused upload would fail the whole alert.
        for number, evidence in enumerate(job["evidence"] if job["url"].startswith("mailto") else (), 1):
            files.append(Path(folder, f"evidence-{number}.json"))
            files[-1].write_bytes(indented(evidence))
        if sender.notify(**job["message"], body_format="text", attach=list(map(str, files)) or None):
            return None
    return f"Apprise could not deliver to {service.service_name}; check the address and the credentials"


if __name__ == "__main__":
    logging.disable()
    if problem := attempt(json.load(sys.stdin.buffer)):
        print(problem)
        sys.exit(3)
