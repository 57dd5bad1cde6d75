"""The hub's address in a browser. Each workspace gets a subdomain, and so an origin, below it."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509

from envhub.errors import RefusedError

ONE_ORIGIN_FLAG = "--one-origin-allowing-impersonation"

# Browsers resolve such names themselves. They share no cookie between subdomains of `localhost`.
_LOOPBACK_DOMAIN = "envhub.localhost"
_DOMAIN = re.compile(r"([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z]([a-z0-9-]*[a-z0-9])?")
_USUAL_PORTS = {"http": 80, "https": 443}
_EXAMPLE = "--public-url https://hub.example.org"


def choose_origin(public_url: str | None, port: int, cert: Path | None) -> str:
    if public_url is None and cert:
        raise RefusedError(
            f"each workspace gets a subdomain, so TLS needs the hub's address, as in {_EXAMPLE}. "
            f"Without a wildcard domain, {ONE_ORIGIN_FLAG} lets a person's page act as any "
            "colleague who opens it"
        )
    url = f"http://{_LOOPBACK_DOMAIN}:{port}" if public_url is None else public_url
    scheme, domain, port = _parse(url)
    if scheme == "http" and (cert or not domain.endswith(".localhost")):
        raise RefusedError(f"--public-url {url} must begin with https://")
    if cert:
        _check_certificate(cert, domain)
    # As a browser writes it, since JupyterHub compares addresses as text.
    return f"{scheme}://{domain}" + (f":{port}" if port != _USUAL_PORTS[scheme] else "")


def _parse(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment or parts.username)
        if is_bare and parts.scheme in _USUAL_PORTS and _DOMAIN.fullmatch(parts.hostname or ""):
            return parts.scheme, str(parts.hostname), parts.port or _USUAL_PORTS[parts.scheme]
    except ValueError:
        pass
    raise RefusedError(f"expected a domain name and no path, as in {_EXAMPLE}, but got {url!r}")


def _check_certificate(cert: Path, domain: str) -> None:
    extensions = x509.load_pem_x509_certificate(cert.read_bytes()).extensions
    names = {
        name.lower()
        for each in extensions
        if isinstance(each.value, x509.SubjectAlternativeName)
        for name in each.value.get_values_for_type(x509.DNSName)
    }
    if f"*.{domain}" not in names or not names & {domain, f"*.{domain.partition('.')[2]}"}:
        raise RefusedError(
            f"each workspace gets a subdomain, so --tls-cert {cert} must be for both {domain} and "
            f"*.{domain}. It is for {', '.join(sorted(names)) or 'no domain name'}"
        )
