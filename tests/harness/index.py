"""A second reader and writer of a job's index, as fs/bucket/index.h describes it."""

import json
import struct

from .command import host
from .files import sha256

JOB, VOLUME, CHUNK, LIST, COMMAND, INODE, XATTRS, ENTRY, RECORD, EVENTS = range(1, 11)


def _values(data):
    at = 0
    while at < len(data):
        tag, at = data[at], at + 1
        if tag == 0:
            yield None
        elif tag == 1:
            yield struct.unpack_from("<q", data, at)[0]
            at += 8
        else:
            [size] = struct.unpack_from("<I", data, at)
            yield data[at + 4:at + 4 + size]
            at += size + 5


def decode(packed):
    """Each row is a list of its kind and its values."""
    plain, rows = host(["zstd", "-d"], stdin=packed).stdout, []
    while plain:
        [size] = struct.unpack_from("<I", plain)
        rows.append([plain[4], *_values(plain[5:4 + size])])
        plain = plain[4 + size:]
    return rows


def _encode_value(value):
    if value is None:
        return b"\0"
    if isinstance(value, int):
        return struct.pack("<Bq", 1, value)
    return struct.pack("<BI", 2, len(value)) + value + b"\0"


def encode(rows):
    bodies = [bytes(row[:1]) + b"".join(map(_encode_value, row[1:])) for row in rows]
    return host(["zstd"], stdin=b"".join(struct.pack("<I", len(it)) + it for it in bodies)).stdout


class Forger:
    """Posts altered copies of a job that was pushed, each as a job of its own."""

    def __init__(self, bucket, job_id):
        self.bucket = bucket
        key, self.manifest = bucket.manifest_of(job_id)
        self.stamp = key.removeprefix("jobs/")[:13]
        self.rows = decode(bucket.get("packs/" + self.manifest["packs"][-1]))

    def post(self, name, alter):
        rows = [list(row) for row in self.rows]
        token = sha256(name.encode())[:32]
        rows[0][1], rows[0][3] = name.encode(), token.encode()
        packed = alter(rows) or encode(rows)
        pack = f"{self.stamp[:10]}-{token[:24]}"
        uid = sha256(f"{token} {self.rows[0][10]}".encode())[:32]
        self.bucket.put("packs/" + pack, packed)
        manifest = {**self.manifest, "job_id": name, "packs": [*self.manifest["packs"][:-1], pack],
                    "index_bytes": len(packed), "index_sha256": sha256(packed)}
        self.bucket.put(f"jobs/{self.stamp}-{uid}.json", json.dumps(manifest).encode())
