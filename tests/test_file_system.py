"""/artifacts behaves as a disk does."""

import ctypes
import errno
import hashlib
import mmap
import os
import random
import stat

import pytest

from harness import (KIB, MIB, SANITIZED, fails_with, host, machine, noise, python, read, sha256,
                     snapshot, write)


def directories():
    os.makedirs("a/b/c")
    write("a/b/file", "x")
    assert sorted(os.listdir("a/b")) == ["c", "file"]
    with fails_with(errno.EEXIST):
        os.mkdir("a/b")
    with fails_with(errno.ENOTEMPTY):
        os.rmdir("a/b")
    with fails_with(errno.ENOTDIR):
        os.rmdir("a/b/file")
    with fails_with(errno.EISDIR):
        os.unlink("a/b/c")
    os.rmdir("a/b/c")
    assert os.listdir("a/b") == ["file"]


def a_long_listing_while_entries_go():
    names = {f"{number:04}-{'n' * (number % 200)}" for number in range(1000)}
    for name in names:
        write(name)
    seen = []
    for entry in os.scandir():
        seen.append(entry.name)
        if int(entry.name[:4]) % 100:
            os.unlink(entry)
    assert sorted(seen) == sorted(names)


def long_names():
    write("n" * 255, "fits")
    with fails_with(errno.ENAMETOOLONG):
        write("n" * 256)
    write("/".join(["deep"] * 60), "down here")


def exclusive_creation():
    os.close(os.open("file", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644))
    with fails_with(errno.EEXIST):
        os.open("file", os.O_CREAT | os.O_EXCL | os.O_WRONLY)


def a_header_patched_afterwards():
    with open("file", "wb", buffering=0) as file:
        file.write(b"????" + noise(5 * MIB))
        os.fsync(file.fileno())
        file.seek(0)
        file.write(b"RIFF")
    assert read("file") == b"RIFF" + noise(5 * MIB)


def writes_from_back_to_front():
    content = noise(2 * MIB)
    fd = os.open("file", os.O_CREAT | os.O_WRONLY, 0o644)
    for offset in reversed(range(0, len(content), 50_000)):
        os.pwrite(fd, content[offset:offset + 50_000], offset)
    assert read("file") == content


def appends_from_several_handles():
    write("log", "start\n")
    handles = [open("log", "ab", buffering=0) for _ in range(3)]
    for number in range(90):
        handles[number % 3].write(b"%d\n" % number)
    assert read("log") == b"start\n" + b"".join(b"%d\n" % number for number in range(90))


def truncation():
    write("file", noise(3 * MIB))
    os.truncate("file", 1000)
    os.truncate("file", MIB)
    assert read("file") == noise(3 * MIB)[:1000].ljust(MIB, b"\0")
    write("emptied", "old content")
    write("emptied")
    assert os.stat("emptied").st_size == 0


def holes():
    fd = os.open("file", os.O_CREAT | os.O_RDWR, 0o644)
    os.pwrite(fd, b"end", 5 * MIB)
    assert os.pread(fd, 6, 5 * MIB - 3) == b"\0\0\0end"
    assert os.pread(fd, 10, 6 * MIB) == b""


def offsets_past_32_bits():
    fd = os.open("file", os.O_CREAT | os.O_RDWR, 0o644)
    os.pwrite(fd, b"far", (1 << 32) + 5)
    os.fsync(fd)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    assert (os.pread(fd, 9, (1 << 32) + 5), os.pread(fd, 3, 5)) == (b"far", bytes(3))
    os.ftruncate(fd, 10)


def renames():
    write("a/one", "1")
    write("b/two", "2")
    inode = os.stat("a/one").st_ino
    replaced = open("b/two", "rb")
    os.rename("a/one", "b/two")
    assert (read("b/two"), replaced.read(), os.stat("b/two").st_ino) == (b"1", b"2", inode)
    with fails_with(errno.ENOTEMPTY):
        os.rename("a", "b")
    with fails_with(errno.EINVAL):
        os.rename("b", "b/inside")
    os.rename("b", "a/moved")
    assert read("a/moved/two") == b"1"


def a_rename_while_open():
    with open("draft", "wb", buffering=0) as file:
        file.write(b"first ")
        os.rename("draft", "final")
        file.write(b"second")
    assert read("final") == b"first second"


def a_rename_that_must_not_replace():
    def rename(old, new):
        at_cwd, no_replace = -100, 1
        libc = ctypes.CDLL(None, use_errno=True)
        return libc.renameat2(at_cwd, old, at_cwd, new, no_replace) and ctypes.get_errno()

    write("a/file", "moved")
    write("b/taken", "kept")
    assert rename(b"a/file", b"b/taken") == errno.EEXIST
    assert rename(b"a/file", b"b/free") == 0


def an_unlink_while_open():
    fd = os.open("file", os.O_CREAT | os.O_RDWR, 0o644)
    os.write(fd, noise(2 * MIB))
    os.unlink("file")
    assert os.listdir() == [] and os.fstat(fd).st_nlink == 0
    write("file", "another")
    os.write(fd, b"more")
    os.fsync(fd)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    assert os.pread(fd, 3 * MIB, 0) == noise(2 * MIB) + b"more"


def symbolic_links():
    write("d/file", "content")
    os.symlink("d/file", "link")
    os.symlink("../link", "d/back")
    os.symlink("nowhere", "dangling")
    os.symlink("loop", "loop")
    assert read("d/back") == b"content" and os.lstat("link").st_size == len("d/file")
    with fails_with(errno.ELOOP):
        read("loop")
    os.unlink("loop")


def hard_links():
    write("a/first", "one")
    os.mkdir("b")
    os.link("a/first", "b/second")
    os.link("a/first", "third")
    with open("b/second", "ab") as file:
        file.write(b" two")
    assert os.path.samefile("a/first", "third") and os.stat("third").st_nlink == 3
    os.unlink("a/first")
    assert read("third") == b"one two" and os.stat("third").st_nlink == 2


def modes():
    os.umask(0o027)
    write("d/file")
    assert [stat.filemode(os.stat(path).st_mode) for path in ("d", "d/file")] == [
        "drwxr-x---", "-rw-r-----"]
    write("script", "#!/bin/sh\nexit 0\n", mode=0o644)
    assert not os.access("script", os.X_OK)
    os.chmod("script", 0o755)
    assert os.system("./script") == 0


def times():
    write("d/file")
    for path in ("d/file", "d"):
        os.utime(path, ns=(1_000_000_001, 2_000_000_002))
        assert (os.stat(path).st_atime_ns, os.stat(path).st_mtime_ns) == (
            1_000_000_001, 2_000_000_002)
    write("d/file", "changed")
    write("d/new")
    assert min(os.stat("d/file").st_mtime, os.stat("d").st_mtime) > 1e9


def syncs():
    with open("file", "wb", buffering=0) as file:
        for number in range(20):
            file.write(noise(30_000, number))
            (os.fsync if number % 2 else os.fdatasync)(file.fileno())
    os.fsync(os.open(".", os.O_RDONLY))
    assert os.stat("file").st_size == 600_000


def a_shared_mapping():
    write("file", bytes(64 * KIB))
    with open("file", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[5000:5005] = b"hello"
    assert read("file")[5000:5005] == b"hello"


@pytest.mark.parametrize("scenario", [
    directories, a_long_listing_while_entries_go, long_names, exclusive_creation,
    a_header_patched_afterwards, writes_from_back_to_front, appends_from_several_handles,
    truncation, holes, offsets_past_32_bits, renames, a_rename_while_open,
    a_rename_that_must_not_replace, an_unlink_while_open, symbolic_links, hard_links, modes, times,
    syncs, a_shared_mapping,
], ids=lambda function: function.__name__)
def test_as_on_a_disk(jobfs, tmp, scenario):
    """The scenario's assertions hold on both, and what the job leaves survives a restart."""
    disk = tmp / "disk"
    disk.mkdir()
    host(scenario, cwd=disk)
    job = jobfs.run(scenario)
    expected = snapshot(disk)
    assert snapshot(job.files) == expected
    jobfs("stop")
    assert snapshot(job.files) == expected
    assert {path: artifact["sha256"] for path, artifact in job.artifacts.items()} == {
        path: it for path, it in expected.items() if stat.S_ISREG((disk / path).lstat().st_mode)}


def test_modes_bind_the_job(jobfs):
    def try_to_pass_them():
        write("read-only", mode=0o444)
        with fails_with(errno.EACCES):
            write("read-only")
        os.mkdir("closed", 0o500)
        with fails_with(errno.EACCES):
            write("closed/file")

    assert list(jobfs.run(try_to_pass_them).artifacts) == ["read-only"]


def test_modes_times_and_links_survive_a_restart(jobfs):
    job = jobfs.run("echo x > a; chmod 755 a; ln a b; touch -d @1234567.000000089 a")
    jobfs("stop")
    a, b = (os.stat(job.files / name) for name in "ab")
    assert (stat.S_IMODE(a.st_mode), a.st_mtime_ns) == (0o755, 1234567_000000089)
    assert (a.st_nlink, a.st_ino) == (2, b.st_ino)


@pytest.mark.parametrize("place", ["/artifacts", "/tmp", "/sandbox"])
def test_rename_and_link_cross_directories(jobfs, place):
    """Landlock answers EXDEV to these unless the rule grants REFER."""
    def move_about():
        write("from/file", "x")
        os.mkdir("to")
        os.link("from/file", "to/linked")
        os.rename("from/file", "to/renamed")
        os.rename("from", "to/directory")
        a_rename_that_must_not_replace()
        return sorted(os.listdir("to"))

    assert jobfs.run(move_about, workdir=place).json == ["directory", "linked", "renamed"]


def edit_at_random(seed):
    """Does the same to a file of the store and to one in scratch, comparing as it goes."""
    rng = random.Random(seed)
    paths = ["/artifacts/file", "/tmp/file"]
    fds = [os.open(path, os.O_CREAT | os.O_RDWR, 0o644) for path in paths]

    def reopen(fd, path):
        fresh = os.open(path, os.O_RDWR)
        os.dup2(fresh, fd)
        os.close(fresh)

    def read_afresh(fd, path):
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)  # or the kernel's cache would answer
        return os.pread(fd, size, offset)

    actions = 4 * [read_afresh, lambda fd, _: os.pwrite(fd, content, offset)] + [
        reopen, lambda fd, _: os.fsync(fd), lambda fd, _: os.ftruncate(fd, offset),
        lambda fd, _: os.pwrite(fd, content, os.fstat(fd).st_size)]
    for step in range(500):
        offset, size = rng.randrange(6 * MIB), rng.randrange(1 << rng.randrange(1, 21))
        content = rng.choice([rng.randbytes(size), bytes(size), b"text " * (size // 5)])
        action = rng.choice(actions)
        ours, theirs = ((action(fd, path), os.fstat(fd).st_size) for fd, path in zip(fds, paths))
        assert ours == theirs, f"step {step}: {size} bytes at {offset}"
    return sha256(read(paths[1]))


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_match_a_plain_file(jobfs, seed):
    job = jobfs.run(python(edit_at_random, seed))
    jobfs("stop")
    assert job.artifacts["file"]["sha256"] == sha256(read(job.files / "file")) == job.json


def rearrange_at_random(seed):
    """Returns each step's errno."""
    rng = random.Random(seed)

    def append(path, text):
        with open(path, "a") as file:
            file.write(text)

    actions = [os.rename, os.link, append, append, lambda path, _: os.mkdir(path),
               lambda path, _: os.rmdir(path), lambda path, _: os.unlink(path)]
    codes = []
    for _ in range(3000):
        paths = ["/".join(rng.choices("abcd", k=rng.randint(1, 3))) for _ in range(2)]
        try:
            codes.append(rng.choice(actions)(*paths))
        except OSError as error:
            codes.append(error.errno)
    return codes


@pytest.mark.parametrize("seed", range(3))
def test_random_rearrangements_match_a_plain_directory(jobfs, tmp, seed):
    (tmp / "disk").mkdir()
    job = jobfs.run(python(rearrange_at_random, seed))
    assert job.json == host(python(rearrange_at_random, seed), cwd="disk").json
    jobfs("stop")
    expected = snapshot("disk")
    assert snapshot(job.files) == expected
    assert {path: artifact["sha256"] for path, artifact in job.artifacts.items()} == {
        path: it for path, it in expected.items() if it != "directory"}


def write_large(size):
    digest = hashlib.sha256()
    with open("large", "wb") as file:
        for _ in range(size // MIB):
            block = os.urandom(MIB)
            digest.update(block)
            file.write(block)
    return digest.hexdigest()


def test_a_large_file_streams_through_bounded_memory(jobfs):
    size = (96 if SANITIZED else 512) * MIB
    job = jobfs.run(python(write_large, size))
    assert job.artifacts["large"]["sha256"] == job.json
    with open(job.files / "large", "rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == job.json
    if not SANITIZED:  # ASan holds on to freed memory
        assert int(machine.process_status(jobfs.pid)["VmHWM"].split()[0]) * KIB < 256 * MIB
