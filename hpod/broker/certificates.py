"""The broker's own certificate authority, and the server certificate that it signs.

Invites carry the authority, so the server's certificate can be replaced without any client noticing.
"""

from __future__ import annotations

import contextlib
import datetime
import ipaddress
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from hpod.model.errors import HpodError, InputError
from hpod.store.home import Home

_AUTHORITY_KEY = "tls/authority-key.pem"
_AUTHORITY = "tls/authority.pem"
_SERVER = "tls/server.pem"
_AUTHORITY_LIFE = datetime.timedelta(days=30 * 365)
_SERVER_LIFE = datetime.timedelta(days=365)
_RENEW_WITHIN = datetime.timedelta(days=30)
_CLOCK_SKEW = datetime.timedelta(days=1)


@dataclass(frozen=True)
class Certificates:
    authority: str  # in PEM form
    authority_file: Path
    server_file: Path  # with its key
    serial: int


def ensure(home: Home, given: Iterable[str | None], now: datetime.datetime | None = None) -> Certificates:
    """A certificate for the `given` names and this machine's own, issued anew only if need be."""
    now = now or datetime.datetime.now(datetime.timezone.utc)
    names = {_general_name(each) for each in given if each and each not in ("0.0.0.0", "::")} | _own_names()
    try:
        key, authority = _authority(home, now)
    except ValueError:
        raise HpodError(
            f"{home.path / _AUTHORITY_KEY} is damaged. Delete it to get a new one, then make new invites."
        ) from None
    server = _current(home, authority, names, now) or _issue(home, key, authority, names, now)
    home.write_text(_AUTHORITY, _pem(authority))
    return Certificates(_pem(authority), home.path / _AUTHORITY, home.path / _SERVER, server.serial_number)


def covers(home: Home, host: str) -> bool:
    return _general_name(host) in _names(x509.load_pem_x509_certificate((home.path / _SERVER).read_bytes()))


def _authority(home: Home, now: datetime.datetime) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    with contextlib.suppress(FileNotFoundError):
        stored = (home.path / _AUTHORITY_KEY).read_bytes()
        key = serialization.load_pem_private_key(stored, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError
        return key, x509.load_pem_x509_certificate(stored)
    key = ec.generate_private_key(ec.SECP256R1())
    name = _subject(f"hpod authority {x509.random_serial_number() % 16**8:08x}")
    certificate = (
        _draft(name, name, key, now, _AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(signs_certificates=True), critical=True)
        .sign(key, hashes.SHA256())
    )
    home.write_text(_AUTHORITY_KEY, _key_pem(key) + _pem(certificate))
    return key, certificate


def _current(
    home: Home, authority: x509.Certificate, names: set[x509.GeneralName], now: datetime.datetime
) -> x509.Certificate | None:
    try:
        server = x509.load_pem_x509_certificate((home.path / _SERVER).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    in_date = server.not_valid_before_utc <= now < server.not_valid_after_utc - _RENEW_WITHIN
    return server if in_date and server.issuer == authority.subject and _names(server) == names else None


def _issue(
    home: Home,
    signer: ec.EllipticCurvePrivateKey,
    authority: x509.Certificate,
    names: set[x509.GeneralName],
    now: datetime.datetime,
) -> x509.Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(_subject("hpod broker"), authority.subject, key, now, _SERVER_LIFE)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(sorted(names, key=str)), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        .sign(signer, hashes.SHA256())
    )
    home.write_text(_SERVER, _key_pem(key) + _pem(certificate))
    return certificate


def _draft(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    now: datetime.datetime,
    life: datetime.timedelta,
) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), serial, now - _CLOCK_SKEW, now + life
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _usage(signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _names(certificate: x509.Certificate) -> set[x509.GeneralName]:
    return set(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)


def _own_names() -> set[x509.GeneralName]:
    names = {"localhost", "127.0.0.1", "::1", socket.gethostname(), socket.getfqdn()}
    for addresses in psutil.net_if_addrs().values():
        names |= {each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6)}
    return {_general_name(each) for each in names if each.isascii() and "%" not in each}


def _general_name(host: str) -> x509.GeneralName:
    with contextlib.suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    try:
        return x509.DNSName(host.lower().encode("idna").decode())
    except ValueError:
        raise InputError(f"{host!r} is not a host name or an address.") from None


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, plain).decode()
