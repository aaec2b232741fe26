"""`[key]`: where the witness's private key is."""

import re
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from witness.config.values import Section, text_of
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid


class AgentKey(PublicKey):
    """A public key as we print it, or as `ssh-add -L` does."""

    @classmethod
    def read(cls, value: object) -> "AgentKey":
        text = text_of(value).strip()
        if " " not in text:
            return cls.pasted(text, "the key")
        from cryptography.hazmat.primitives.serialization import load_ssh_public_key

        try:
            key = load_ssh_public_key(text.encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey) or not text.startswith("ssh-ed25519 "):
            raise Invalid("this must be a line of `ssh-add -L` that begins with ssh-ed25519")
        return cls(key.public_bytes_raw())


class KeySection(Section, frozen=True, kw_only=True):
    file: Path | None = None
    """The key file. It must have mode 0600 and lie outside `public_dir`."""
    env: str | None = None
    """The name of the variable that holds the key's text. Its line breaks may be flattened or escaped.
    Programs that the node starts do not get it.
    """
    credential: str | None = None
    """The name of the systemd credential, a file in `$CREDENTIALS_DIRECTORY`, that holds the key."""
    ssh_agent: AgentKey | None = None
    """The public key to sign with in ssh-agent, which has 5 seconds for each signature. Keys added with
    `ssh-add -c` and `sk-` keys do not work.
    """
    ssh_agent_socket: Path | None = None
    """The agent's socket. Only with `ssh_agent`. Default: `$SSH_AUTH_SOCK`."""
    passphrase_file: Path | None = None
    """The file that holds the key's passphrase. With a passphrase, new keys are written encrypted. The
    node never prompts. Not with `ssh_agent`. Default: `$WITNESS_KEY_PASSPHRASE`, or the credential
    `witness-key-passphrase`.
    """

    def __post_init__(self) -> None:
        # No message quotes a value: somebody will paste the private key itself here.
        if sum(place is not None for place in (self.file, self.env, self.credential, self.ssh_agent)) > 1:
            raise ValueError("keep only one of file, env, credential and ssh_agent")
        if self.file and re.search("PRIVATE KEY|MC4CAQAw", str(self.file)):
            raise ValueError("file is the path of a key file, not the key")
        if self.env is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,39}", self.env):
            raise ValueError('env is the name of a variable, like "WITNESS_KEY", not its value')
        if self.credential is not None and not re.fullmatch(r"\w[\w.-]{0,39}", self.credential):
            raise ValueError('credential is the name given to LoadCredential=, like "witness-key"')
        if self.ssh_agent_socket and not self.ssh_agent:
            raise ValueError("ssh_agent_socket needs ssh_agent, the public key to use")
        if self.passphrase_file and self.ssh_agent:
            raise ValueError("a key in ssh-agent needs no passphrase_file; remove it")
