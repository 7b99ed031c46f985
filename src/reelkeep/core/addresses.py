"""The addresses of cameras and receivers: their passwords, and whose certificates are trusted."""

import re
import ssl
from pathlib import Path
from urllib.parse import quote, urlsplit

import certifi

from reelkeep.core.errors import SettingsError
from reelkeep.core.text import HOST_AND_PORT, without_secrets

HOW_TO_WRITE = "In a password, write # as %23, / as %2F, ? as %3F, @ as %40 and % as %25."
PLAIN_PASSWORD = r"\w+://[^@%/?#]*@[^@]*|[^@]*"


def escaped(url: str) -> str:
    """Return a URL with its password in the form that URLs need, from the form that people type.

    The password runs to the last @, unless that clearly lies in the path of a whole address.
    """
    scheme, _, rest = url.partition("://")
    authority, last = re.split("[/?#]", rest)[0], rest.rfind("@")
    host = authority.rpartition("@")[2]
    whole = bool(re.fullmatch(HOST_AND_PORT, host)) and "#" not in rest[: max(last, 0)]
    # What follows an @ inside a password looks like a host too, but has no dot and no port.
    if whole and host != authority and last > len(authority) and not re.search("[.:]", host):
        cause = "it is not clear which @ ends this address's password."
        raise SettingsError(cause, HOW_TO_WRITE, input=without_secrets(url))
    end = authority.rfind("@") if whole else last
    # A % that starts no escape stands for itself.
    user = re.sub("%(?![0-9A-Fa-f]{2})", "%25", rest[: max(end, 0)])
    url = f"{scheme.lower()}://{quote(user, '%:')}{'@' * (end >= 0)}{rest[end + 1 :]}"
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise SettingsError(
        "this address has no host, or its port is no number.",
        "Put it in quotes, so that the shell does not cut it short.",
        HOW_TO_WRITE,
        input=without_secrets(url),
    )


def password_advice(url: str) -> list[str]:
    """Return how to write a password, if this address's could have been read in two ways."""
    return [] if re.fullmatch(PLAIN_PASSWORD, url) else [HOW_TO_WRITE]


def authorities(ca_file: Path | None) -> str:
    return str(ca_file or certifi.where())


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trust the certificates in the PEM file `ca_file`, or else the public authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(authorities(ca_file))
    except ssl.SSLError:
        raise SettingsError("it holds no certificate in PEM form.", input=ca_file) from None
    except OSError as error:
        raise SettingsError(f"cannot be read: {error.strerror}.", input=ca_file) from None
    return context


def receiver_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trust the public authorities, the system's, and those in `ca_file`."""
    context = tls_context(ca_file)
    context.load_verify_locations(authorities(None))
    context.load_default_certs()
    return context
