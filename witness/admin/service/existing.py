"""Finding a witness that the operator has already, which a service with a new key would not continue."""

import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from witness.admin.service.layout import CONFIG


def other_configuration(given: Path) -> Path | None:
    """`given`, or one that `init` left in or just below the current folder or the operator's home.

    None is read, since this runs as root and they may be anybody's.
    """
    found = (path.absolute() for path in _configurations(given))
    return next((path for path in found if path.resolve() != CONFIG.resolve()), None)


def _configurations(given: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from filter(Path.is_file, [given])
    folders = [Path()]
    with suppress(KeyError):
        user = os.environ.get("SUDO_USER")
        folders.append(Path((pwd.getpwnam(user) if user else pwd.getpwuid(os.getuid())).pw_dir))
    for folder, pattern in product(folders, ("witness.toml", "*/witness.toml")):
        with suppress(OSError):
            yield from (path for path in sorted(folder.glob(pattern)) if path.with_name("state").is_dir())
