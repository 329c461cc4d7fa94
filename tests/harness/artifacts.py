"""Files of real types, and what a job's events said of its artifacts."""

import os
import struct
import time
import zlib

from .files import read, sha256, write


def png(shade=0):
    def chunk(kind, data):
        return (struct.pack(">I", len(data)) + kind + data
                + struct.pack(">I", zlib.crc32(kind + data)))
    return (b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
            + chunk(b"IDAT", zlib.compress(bytes([0, shade]))) + chunk(b"IEND", b""))


def put(files):
    """In a job: writes the files, of text or bytes."""
    for path, content in files.items():
        write(path, content)


def publish(files):
    """In a job: writes each file, and waits for its record before the next."""
    for path, content in files.items():
        put({path: content})
        while True:
            try:
                if os.getxattr(path, "user.jobfs.sha256").decode() == sha256(read(path)):
                    os.getxattr(path, "user.jobfs.status")  # which comes with the record
                    break
            except OSError:
                pass
            time.sleep(0.005)


def event_data(job, kind):
    """The data of its events of the type artifact.KIND."""
    return [event["data"] for event in job.events if event["type"] == "artifact." + kind]


def warned(job):
    return sorted((each["path"], each["reason_code"]) for each in event_data(job, "warning"))
