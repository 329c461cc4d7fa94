"""Small things to do with files, which work on the host and, through source.py, in a job."""

import contextlib
import errno
import hashlib
import os
import random

KIB = 1 << 10
MIB = 1 << 20


def read(path):
    with open(path, "rb") as file:
        return file.read()


def write(path, content=b"", mode=None):
    """Makes the directories on the way too, and returns the path."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    if mode is not None:
        os.chmod(path, mode)
    return path


def noise(size, seed=0):
    """Bytes that don't compress, the same in every process."""
    return random.Random(seed).randbytes(size)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def fill(path, most, block=64 * KIB):
    """Writes noise until a write() fails. Returns the bytes accepted and the error's name."""
    content = memoryview(noise(most))
    accepted = 0
    with open(path, "wb", buffering=0) as file:
        while accepted < most:
            try:
                accepted += file.write(content[accepted:accepted + block])
            except OSError as error:
                return [accepted, errno.errorcode[error.errno]]
    return [accepted, None]


@contextlib.contextmanager
def fails_with(*codes):
    expected = " or ".join(errno.errorcode[code] for code in codes)
    try:
        yield
    except OSError as error:
        assert error.errno in codes, f"expected {expected}, got {error}"
    else:
        raise AssertionError(f"expected {expected}, but it succeeded")


def snapshot(top):
    """Everything below a directory by relative path: a file's hash, a link's target, or a kind."""
    found = {}
    for entry in os.scandir(top):
        if entry.is_symlink():
            found[entry.name] = "-> " + os.readlink(entry)
        elif entry.is_dir():
            found[entry.name] = "directory"
            found.update({f"{entry.name}/{path}": it for path, it in snapshot(entry).items()})
        else:
            found[entry.name] = sha256(read(entry)) if entry.is_file() else "special"
    return found
