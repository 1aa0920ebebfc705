# SPDX-License-Identifier: LGPL-2.1-or-later
"""Plays the chip's maker: picks its fuses, and certifies the keys that derive from them under test roots.

The roots are made anew in each cache, and their private keys are thrown away.
"""

import hashlib
import hmac
import secrets
import struct
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from . import cache

# What the Secure Processor reports, in the layout of both models, and the OID of each level in a VCEK.
TCB = bytes([4, 0, 0, 0, 0, 0, 24, 219])
TCB_OIDS = {"3.1": 0, "3.2": 1, "3.4": 2, "3.5": 3, "3.6": 4, "3.7": 5, "3.3": 6, "3.8": 7}
PRODUCTS = {"milan": "Milan-B0", "genoa": "Genoa"}
AMD_OID = "1.3.6.1.4.1.3704.1"
ORGANIZATION = "nsev lab test root - NOT AMD"

RSA_BITS = 4096
USAGE_ARK, USAGE_ASK, USAGE_NONE, USAGE_CEK = 0x0, 0x13, 0x1000, 0x1004
ALGORITHM_ECDSA_SHA256, ALGORITHM_RSA_SHA384 = 0x2, 0x101
CURVE_P384 = 2


def derive(fuses: str, label: str, context: bytes = b"") -> bytes:
    return hmac.digest(fuses.encode(), label.encode() + context, hashlib.sha384)


def chip_key(fuses: str, label: str, context: bytes = b"") -> ec.EllipticCurvePublicKey:
    secret = int.from_bytes(derive(fuses, label, context), "big") & (1 << 383) - 1
    return ec.derive_private_key(secret, ec.SECP384R1()).public_key()


def chip_id(fuses: str) -> bytes:
    return b"".join(derive(fuses, "chip-id", bytes([half]))[:32] for half in (0, 1))


def legacy_signature(key: rsa.RSAPrivateKey, data: bytes) -> bytes:
    scheme = padding.PSS(padding.MGF1(hashes.SHA384()), hashes.SHA384.digest_size)
    return key.sign(data, scheme, hashes.SHA384())[::-1]


def legacy_key_id(usage: int) -> bytes:
    return (b"NOT AMD, A TEST" + bytes([usage])).ljust(16)


def legacy_authority(usage: int, key: rsa.RSAPrivateKey, signer: rsa.RSAPrivateKey) -> bytes:
    numbers = key.public_key().public_numbers()
    body = struct.pack("<I16s16sI16xII", 1, legacy_key_id(usage), legacy_key_id(USAGE_ARK), usage, RSA_BITS, RSA_BITS)
    body += numbers.e.to_bytes(RSA_BITS // 8, "little") + numbers.n.to_bytes(RSA_BITS // 8, "little")
    return body + legacy_signature(signer, body)


def legacy_cek(fuses: str, ask: rsa.RSAPrivateKey) -> bytes:
    point = chip_key(fuses, "cek").public_numbers()
    body = struct.pack("<I4xIII72s72s880x", 1, USAGE_CEK, ALGORITHM_ECDSA_SHA256, CURVE_P384,
                       point.x.to_bytes(72, "little"), point.y.to_bytes(72, "little"))
    return body + struct.pack("<II512sII512x", USAGE_ASK, ALGORITHM_RSA_SHA384, legacy_signature(ask, body),
                              USAGE_NONE, 0)


def certify(build: cache.Build, name: str, subject: str, issuer: str, extensions: list[str]) -> None:
    """Debian 12's Python cannot sign X.509 with RSA-PSS, and openssl can."""
    (build.work / "extensions").write_text("\n".join(extensions))
    signer = ["-key", f"{name}.key"] if issuer == name else [
        "-force_pubkey", f"{name}.public", "-CA", str(build.out / f"{issuer}.pem"), "-CAkey", f"{issuer}.key"]
    build.run("openssl", "x509", "-new", *signer, "-subj", f"/O={ORGANIZATION}/CN={subject}", "-days", "9000",
              "-extfile", "extensions", "-sha384", "-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:48",
              "-out", build.out / f"{name}.pem")


def write_public(path: Path, key: rsa.RSAPublicKey | ec.EllipticCurvePublicKey) -> None:
    path.write_bytes(key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo))


def manufacture(build: cache.Build, model: str) -> None:
    fuses = secrets.token_hex(32)
    ark, ask = (rsa.generate_private_key(65537, RSA_BITS) for _ in range(2))
    (build.out / "fuses").write_text(fuses)

    (build.out / "ark.cert").write_bytes(legacy_authority(USAGE_ARK, ark, ark))
    (build.out / "ask_ark.cert").write_bytes(legacy_authority(USAGE_ASK, ask, ark) +
                                             (build.out / "ark.cert").read_bytes())
    (build.out / "cek.cert").write_bytes(legacy_cek(fuses, ask))

    for name, key in ("ark", ark), ("ask", ask):
        write_public(build.work / f"{name}.public", key.public_key())
        (build.work / f"{name}.key").write_bytes(key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_public(build.work / "vcek.public", chip_key(fuses, "vcek", TCB))

    authority = ["basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign,cRLSign"]
    certify(build, "ark", f"TEST-ARK-{model.capitalize()}", "ark", authority)
    certify(build, "ask", f"TEST-SEV-{model.capitalize()}", "ark", authority)
    certify(build, "vcek", "TEST-SEV-VCEK", "ask", [
        f"{AMD_OID}.1=ASN1:INTEGER:0", f"{AMD_OID}.2=ASN1:IA5STRING:{PRODUCTS[model]}",
        f"{AMD_OID}.4=DER:{chip_id(fuses).hex()}",
        *(f"{AMD_OID}.{oid}=ASN1:INTEGER:{TCB[index]}" for oid, index in TCB_OIDS.items())])
    (build.out / "chain.pem").write_text((build.out / "ask.pem").read_text() + (build.out / "ark.pem").read_text())


def chip(model: str) -> Path:
    return cache.artifact(f"{model}-chip", "a chip and its test certificates", [Path(__file__)],
                          lambda build: manufacture(build, model))
