"""Telling a file that probably holds a secret. It guards against accidents, and is no scanner."""

import os
import re
from fnmatch import fnmatch
from pathlib import PurePosixPath

_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.tfstate*", "*.tfvars"),
    *("id_rsa*", "id_ecdsa*", "id_ed25519*", "kubeconfig", ".htpasswd", ".*_history", "*-key.json"),
    *("credentials", "credentials.*", "secret", "secret.*", "secrets", "secrets.*", "token", "token.*"),
    *("*-secret", "*_secret", "*.secret", "*-token", "*_token", "*.token", "*digest-key"),
    *(".ssh", ".aws", ".gnupg", ".kube", ".docker"),
)
_SHAPES = {
    "a private key": rb"PRIVATE KEY( BLOCK)?-----|AGE-SECRET-KEY-1|PRIVATE\+KEY\+|MC4CAQAwBQYDK2Vw",
    "an access token": rb"\b(?:sk-[\w-]{20}|[sr]k_live_\w{16}|gh[pousr]_\w{30}|github_pat_\w{30}|glpat-[\w-]{20}"
    rb"|xox[a-z]-[\w-]{20}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|hf_\w{30}|eyJ[\w-]{10,999}+\.eyJ|Bearer [\w.=-]{20})",
    "a registry's bearer secret": rb"1f916_sk_\w{16}",
    "a password in a URL": rb"://[^\s/:@]{0,99}:[^\s/@${<]{1,199}@",
    # A quoted value, or a bare one that ends its line: `key = os.environ["KEY"]` is neither.
    "a password or a key": rb"(?im)(?:passw(?:or)?d|passphrase|secret|token|(?:api|access|private|secret)[_-]?key)"
    rb"""["']?[ \t]{0,40}[:=][ \t]{0,40}(?:["'][^\s"'${<]{4,999}+["']"""
    rb"""|[^\s"'${<(\[.,]{6,200}+[ \t]{0,40}+(?:[\r#]|$))""",
}
_SECRET_VARIABLE = re.compile("(KEY|TOKEN|SECRET|PASSWORD|PASSPHRASE)$", re.IGNORECASE)


def secret_name(name: str) -> bool:
    return any(fnmatch(part, pattern) for part in PurePosixPath(name.lower()).parts for pattern in _NAMES)


def secret_in(content: bytes) -> str | None:
    """What it seems to hold, in words that give nothing away."""
    content = content.replace(b"\0", b"")  # which makes ASCII of UTF-16
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value) >= 8 and os.fsencode(value) in content:
            return f"the value of ${name}"
    return next((what for what, shape in _SHAPES.items() if re.search(shape, content)), None)
