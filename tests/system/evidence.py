# SPDX-License-Identifier: LGPL-2.1-or-later
"""Makes firmware, certificates and reports in AMD's formats under a root of its own, and serves them on loopback."""

import datetime
import hashlib
import hmac
import http.server
import json
import os
import struct
import threading
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from harness import nsevctl

NOW = datetime.datetime.utcnow()
DAY = datetime.timedelta(days=1)


def environment_for(directory):
    return {**os.environ, "XDG_CACHE_HOME": str(directory / "cache"), "no_proxy": "*"}


def tenant(directory, *arguments, kds=None, **options):
    """Runs nsevctl in `directory`, with a cache there. Whatever can fetch is offline, or sent to the test's server."""
    if arguments[0] == "verify" or arguments[:2] in (("platform", "verify"), ("session", "create")):
        arguments += ("--kds", kds.url) if kds else ("--offline",)
    return nsevctl(*arguments, cwd=directory, env=environment_for(directory), **options)


def tenant_json(directory, *arguments, **options):
    return json.loads(tenant(directory, *arguments, "--json", **options).stdout)


def skip_the_rest(*arguments):
    """For a test of something else: waives each required check of `verify` that no option here is for."""
    described = ["--domain", "--firmware"]
    options = {"min-tcb": ["--min-tcb"], "revocation": ["--crl"],
               **({"l1-measurement": ["--l1-measurement"], "guest": [*described, "--kernel"]} if "--nonce" in arguments
                  else {"report-data": ["--report-data"], "measurement,kernel": [*described, "--measurement"]})}
    return (*arguments, *(f"--skip={check}" for check in options if not set(options[check]) & set(arguments)))


def checks_with(outcome, result):
    return {check["name"] for check in result["checks"] if check["result"] == outcome}


def firmware(fill=0x90, kernel_hashes=True, secret_size=0xc00, size=8192):
    """Padding with OVMF's table at its end. It cannot boot."""
    def entry(guid, data):
        return data + struct.pack("<H", len(data) + 18) + uuid.UUID(guid).bytes_le

    sections = [(0x800000, 0x3000, 1), (0x803000, 0x1000, 2), (0x804000, 0x1000, 3)]
    sections += [(0x805000, 0x1000, 0x10)] if kernel_hashes else []
    metadata = struct.pack("<4sIII", b"ASEV", 16 + 12 * len(sections), 1, len(sections))
    metadata += b"".join(struct.pack("<III", *section) for section in sections)
    table = entry("96b582de-1fb2-45f7-baea-a366c55a082d", b"".join([
        entry("dc886566-984a-4798-a75e-5585a7bf67cc", struct.pack("<I", 1024)),
        entry("7255371f-3a3b-4b04-927b-1da6efa8d454", struct.pack("<II", 0x805c00, 0x400 if kernel_hashes else 0)),
        entry("4c2eb361-7d9b-4cc3-8081-127c90d3d294", struct.pack("<II", 0x805000, secret_size)),
        entry("00f771de-1a7e-4fcb-890e-68c77e2fb44e", struct.pack("<I", 0x80b004))]))
    return bytes([fill]) * (size - 1024) + metadata.ljust(1024 - 32 - len(table), b"\0") + table + bytes(32)


def le(number, size=72):
    return number.to_bytes(size, "little")


def ecdsa(key, message, algorithm):
    return b"".join(map(le, utils.decode_dss_signature(key.sign(message, ec.ECDSA(algorithm)))))


def der(item):
    return item.public_bytes(serialization.Encoding.DER)


def pem(*items):
    return b"".join(item.public_bytes(serialization.Encoding.PEM) for item in items)


def certificate_table(**entries):
    guids = {"vcek": "63da758d-e664-4564-adc5-f4b93be8accd", "ask": "4ab7b379-bbac-4fe4-a02f-05aef327c782",
             "ark": "c0b406a4-a803-4952-9743-3fb6014cd0ae", "crl": "92f81bc3-5811-4d3d-97ff-d19f88dc67ea",
             "other": "11111111-2222-3333-4444-555555555555"}
    head, body = b"", b""
    for name, contents in entries.items():
        head += uuid.UUID(guids[name]).bytes + struct.pack("<II", 24 * (len(entries) + 1) + len(body), len(contents))
        body += contents
    return head + bytes(24) + body


class SnpChip:
    """A Milan chip. A TCB is (boot loader, TEE, SNP, microcode); Turin's has the FMC before those."""

    TCB = (3, 0, 8, 115)
    ID = bytes(range(1, 65))

    def __init__(self):
        self.root_key, self.signing_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
        self.key = ec.generate_private_key(ec.SECP384R1())
        self.root = self.issue("Any root", self.root_key, "Any root", self.root_key, 1)
        self.intermediate = self.issue("Any signer", self.signing_key, "Any root", self.root_key, 2)

    @staticmethod
    def name(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    def issue(self, subject, key, issuer, issuer_key, serial, amd=None, path_length=None):
        builder = x509.CertificateBuilder(self.name(issuer), self.name(subject), key.public_key(), serial,
                                          NOW - DAY, NOW + 365 * DAY)
        if amd is None:
            builder = builder.add_extension(x509.BasicConstraints(True, path_length), True)
        for arc, value in (amd or {}).items():
            oid = x509.ObjectIdentifier(f"1.3.6.1.4.1.3704.1.{arc}")
            builder = builder.add_extension(x509.UnrecognizedExtension(oid, value), False)
        return builder.sign(issuer_key, hashes.SHA384())

    def vcek(self, tcb=TCB, chip=ID, product="Milan-B0", issuer="Any signer", issuer_key=None):
        amd = {arc: bytes([2, 1, level] if level < 128 else [2, 2, 0, level])
               for arc, level in zip(("3.9", "3.1", "3.2", "3.3", "3.8")[-len(tcb):], tcb)}
        amd.update({arc: b"\2\1\0" for arc in ("1", "3.4", "3.5", "3.6", "3.7")})
        amd.update({"2": bytes([0x16, len(product)]) + product.encode()})
        amd.update({"4": chip} if chip else {"5": b"\x16\x05cloud"})  # with no chip, it is a VLEK
        return self.issue("Any chip", self.key, issuer, issuer_key or self.signing_key, 3, amd)

    def crl(self, revoked=(), until=NOW + 30 * DAY, key=None):
        builder = x509.CertificateRevocationListBuilder(self.name("Any root"), NOW - 60 * DAY, until)
        for serial in revoked:
            builder = builder.add_revoked_certificate(x509.RevokedCertificateBuilder(serial, NOW - DAY).build())
        return builder.sign(key or self.root_key, hashes.SHA384())

    def report(self, version=3, policy=0x30000, vmpl=0, key_info=0, data=b"", measurement=b"", host_data=b"",
               tcb=TCB, current=None, launch=None, cpu=(0x19, 1, 1), chip=ID, platform_info=0x20, mitigations=(0, 0),
               svn=0, family=b"", image=b"", id_key=b"", author_key=b""):
        """`mitigations` are those at launch, and the current ones."""
        def levels(values):
            return struct.pack("<BB4xBB" if len(tcb) == 4 else "<BBBB3xB", *(values or tcb))

        body = bytearray(0x2a0)
        for offset, value in {0: le(version, 4), 8: le(policy, 8), 0x30: le(vmpl, 4), 0x34: le(1, 4),
                              0x38: levels(current), 0x48: le(key_info, 4), 0x50: data, 0x90: measurement,
                              0xc0: host_data, 0x180: levels(tcb), 0x188: bytes(cpu if version > 2 else ()),
                              0x1a0: chip, 0x1e0: levels(tcb), 0x1f0: levels(launch), 0x40: le(platform_info, 8),
                              0x1f8: struct.pack("<QQ", *mitigations), 4: le(svn, 4), 0x10: family, 0x20: image,
                              0xe0: id_key, 0x110: author_key}.items():
            body[offset:offset + len(value)] = value
        return bytes(body) + ecdsa(self.key, bytes(body), hashes.SHA384()).ljust(512, b"\0")


def mac(key, *parts):
    return hmac.digest(key, b"".join(parts), hashlib.sha256)


def aes_ctr(key, iv, data):
    return Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(data)


class SevChip:
    """The chain of an SEV host, with the private keys that let a test read what nsevctl sends to one."""

    USAGES = {"ark": 0, "ask": 0x13, "oca": 0x1001, "pek": 0x1002, "pdh": 0x1003, "cek": 0x1004}
    ID = bytes(range(64, 128))

    def __init__(self):
        self.keys = {role: rsa.generate_private_key(65537, 4096) if role in ("ark", "ask")
                     else ec.generate_private_key(ec.SECP384R1()) for role in self.USAGES}
        self.ark, self.ask = self.authority("ark"), self.authority("ask")
        self.cek, self.unsigned_cek = self.certificate("cek", "ask"), self.certificate("cek")
        self.oca, self.pek = self.certificate("oca", "oca"), self.certificate("pek", "oca", "cek")
        self.pdh = self.certificate("pdh", "pek")

    def rsa_pss(self, signer, message):
        return self.keys[signer].sign(message, padding.PSS(padding.MGF1(hashes.SHA384()), 48), hashes.SHA384())[::-1]

    def authority(self, role):
        numbers = self.keys[role].public_key().public_numbers()
        body = struct.pack("<I16s16sI16xII", 1, role.encode(), b"ark", self.USAGES[role], 4096, 4096)
        body += le(numbers.e, 512) + le(numbers.n, 512)
        return body + self.rsa_pss("ark", body)

    def certificate(self, role, *signers):
        numbers = self.keys[role].public_key().public_numbers()
        body = struct.pack("<I4xIII", 1, self.USAGES[role], 3 if role == "pdh" else 2, 2)
        body = (body + le(numbers.x) + le(numbers.y)).ljust(0x414, b"\0")
        slots = [struct.pack("<II", 0x13, 0x101) + self.rsa_pss(signer, body) if signer == "ask" else
                 struct.pack("<II", self.USAGES[signer], 2) + ecdsa(self.keys[signer], body, hashes.SHA256())
                 for signer in signers] + [le(0x1000, 4)] * (2 - len(signers))
        return body + b"".join(slot.ljust(520, b"\0") for slot in slots)

    def unwrap(self, certificate, blob, policy):
        """The TEK and the TIK in a launch session, once both of its MACs hold."""
        def derive(key, label, context=b""):
            return mac(key, le(1, 4), label, b"\0", context, le(128, 4))[:16]

        assert len(certificate) == 2084 and struct.unpack_from("<I4xIII", certificate) == (1, 0x1003, 3, 2)
        x, y = (int.from_bytes(certificate[at:at + 72], "little") for at in (0x14, 0x5c))
        shared = self.keys["pdh"].exchange(ec.ECDH(), ec.EllipticCurvePublicNumbers(x, y, ec.SECP384R1()).public_key())
        nonce, wrapped, iv, wrap_mac, policy_mac = struct.unpack("16s32s16s32s32s", blob)
        master = derive(shared, b"sev-master-secret", nonce)
        keys = aes_ctr(derive(master, b"sev-kek"), iv, wrapped)
        assert wrap_mac == mac(derive(master, b"sev-kik"), wrapped) and policy_mac == mac(keys[16:], le(policy, 4))
        return keys


class KeyService(http.server.ThreadingHTTPServer):
    """Stands in for AMD's. `files` maps a path to its body. `troubles` are answers to give first: (status, headers)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), KeyServiceHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.troubles, self.requests = {}, [], []
        self.open = threading.Event()  # requests hang while it is clear
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that gives up is no news."""


class KeyServiceHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.open.wait()
        status, headers = server.troubles.pop(0) if server.troubles else (200 if self.path in server.files else 404, {})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(server.files[self.path] if status == 200 else b"no")

    def log_message(self, *_):
        pass
