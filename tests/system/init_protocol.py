# SPDX-License-Identifier: LGPL-2.1-or-later
"""The protocol and the disks of docs/deploy-reference.md, in a second implementation."""

import base64
import hashlib
import json

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

BLOCK = 4096


def derive(secret, purpose, size):
    return HKDF(hashes.SHA256(), size, None, purpose.encode()).derive(secret)


def public(key):
    return key.public_key().public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)


def box_cipher(own, peer, sender, recipient):
    shared = own.exchange(X25519PublicKey.from_public_bytes(peer))
    return AESGCM(derive(shared, f"nsev-box-1 {sender.hex()} {recipient.hex()}", 32))


def seal(recipient, grant):
    own = X25519PrivateKey.generate()
    sealed = box_cipher(own, recipient, public(own), recipient).encrypt(bytes(12), json.dumps(grant).encode(), None)
    return base64.b64encode(public(own) + sealed).decode()


def unseal(key, box):
    raw = base64.b64decode(box)
    return json.loads(box_cipher(key, raw[:32], raw[:32], public(key)).decrypt(bytes(12), raw[32:], None))


def report_data(challenge, statement):
    return hashlib.sha512(b"nsev-statement-1\0" + bytes.fromhex(challenge) + statement.encode()).digest()


def initdata(hostname, authorized_keys, disk_key):
    return json.dumps({"version": "0.1.0", "algorithm": "sha256", "data": {
        "hostname": hostname, "authorized_keys": authorized_keys,
        "disk_key_commitment": derive(disk_key, "nsev-commitment-1", 32).hex()}}, separators=(",", ":"))


def encrypt_root(disk_key, root_hash, plain):
    key = algorithms.AES(derive(disk_key, f"nsev-root-1 {root_hash}", 64))
    blocks = (plain[at:at + BLOCK] for at in range(0, len(plain), BLOCK))
    return b"".join(Cipher(key, modes.XTS(number.to_bytes(16, "little"))).encryptor().update(block)
                    for number, block in enumerate(blocks))
