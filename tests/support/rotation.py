"""Day files of a witness that changes its key."""

from witness.core.ed25519 import PrivateKey
from witness.f916.witness_rotation import ROTATIONS_FILE, Rotation, record_text


def rotate(days, *, record=False):
    """Gives the old key and the new. With `record`, `public_dir` holds the rotation that both signed."""
    old, days.signer = days.signer, PrivateKey()
    if record:
        (days.folder.parent / ROTATIONS_FILE).write_bytes(
            record_text([Rotation.make(old, days.signer, 0, ())])
        )
    return str(old.public_key), str(days.signer.public_key)


def pins(*keys):
    return [word for key in keys for word in ("--witness-key", key)]
