"""Email addresses as a mail server takes them."""

from email.utils import formataddr, parseaddr

import idna


def in_ascii(address: str) -> str:
    """Python's own codec is an older IDNA, which turns straße.example into another domain."""
    name, bare = parseaddr(address)
    local, _, domain = bare.rpartition("@")
    if domain.isascii():
        return address
    return formataddr((name, f"{local}@{idna.encode(domain, uts46=True).decode()}"))
