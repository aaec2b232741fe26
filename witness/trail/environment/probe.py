"""The versions that this interpreter has. Another one may run this text, so it imports nothing of ours."""

import sys

if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)  # nothing is imported from the working folder, which may be restored

import json
import platform
import re
from importlib import metadata


def installed() -> "dict[str, dict[str, str]]":
    packages: dict[str, str] = {}
    for distribution in metadata.distributions():
        about = distribution.metadata
        if "Name" in about:  # the first on the path is the one that is imported
            packages.setdefault(re.sub(r"[-_.]+", "-", about["Name"]).lower(), str(about["Version"]))
    versions = {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
    }
    return {"versions": versions, "packages": dict(sorted(packages.items()))}


if __name__ == "__main__":
    print(json.dumps(installed()))
