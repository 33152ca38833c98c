"""What the certificates of a proxy say. This is imported only if there is a proxy."""

from __future__ import annotations

import re
from dataclasses import dataclass

from asn1crypto import cms, core
from cryptography import x509

_PROXY_INFO = {"1.3.6.1.5.5.7.1.14", "1.3.6.1.4.1.3536.1.222"}  # RFC 3820, and its draft.
_VOMS_CERTIFICATES, _VOMS_ROLES = "1.3.6.1.4.1.8005.100.100.5", "1.3.6.1.4.1.8005.100.100.4"


@dataclass(frozen=True)
class Chain:
    """`expires` is the end of the first certificate to end, and `vo_expires` that of the roles."""

    subject: str
    issuer: str
    starts: int
    expires: int
    roles: list[str]
    vo_expires: int | None

    @property
    def vo(self) -> str | None:
        return self.roles[0].strip("/").partition("/")[0] if self.roles else None


def read(content: bytes) -> Chain:
    """Raises ValueError, whose text can follow "because"."""
    try:
        if content.count(b"-----BEGIN ") != content.count(b"-----END "):
            raise ValueError  # It may be half written.
        chain = x509.load_pem_x509_certificates(content)
        user = next((each for each in chain if not _is_proxy(each)), None)
        roles, vo_expires = next(filter(None, map(_roles_in, chain)), ([], None))
        found = Chain(
            _slashed(user.subject if user else chain[-1].issuer),
            _slashed(user.issuer) if user else "",
            int(chain[0].not_valid_before_utc.timestamp()),
            int(min(each.not_valid_after_utc.timestamp() for each in chain)),
            roles,
            vo_expires,
        )
    except Exception as error:  # The two parsers have many kinds of error.
        raise ValueError("it holds no whole certificate in PEM form") from error
    if b"ENCRYPTED" in content or not re.search(rb"-----END (\w+ )?PRIVATE KEY-----", content):
        raise ValueError("it holds no key that can be used without a pass phrase")
    return found


def _is_proxy(certificate: x509.Certificate) -> bool:
    is_legacy = list(certificate.subject)[-1].value in ("proxy", "limited proxy")
    return is_legacy or any(e.oid.dotted_string in _PROXY_INFO for e in certificate.extensions)


def _slashed(name: x509.Name) -> str:
    """The form in which the grid tools print a name."""
    short = {x509.NameOID.EMAIL_ADDRESS: "emailAddress"}
    return "".join(f"/{short.get(a.oid, a.rfc4514_attribute_name)}={a.value!s}" for a in name)


def _roles_in(certificate: x509.Certificate) -> tuple[list[str], int] | None:
    """Those of its first VO, and when they expire."""
    for extension in certificate.extensions:
        if extension.oid.dotted_string == _VOMS_CERTIFICATES:
            first = core.Sequence.load(extension.value.public_bytes())[0][0]
            info = cms.AttributeCertificateV2.load(first.dump())["ac_info"]
            (found,) = (a for a in info["attributes"] if a["type"].dotted == _VOMS_ROLES)
            values = cms.IetfAttrSyntax.load(found["values"][0].dump())["values"].native
            ends = info["att_cert_validity_period"]["not_after_time"].native
            return [each.decode() for each in values], int(ends.timestamp())
    return None
