"""The rarer calls, the limits, and the calls that should move few bytes or none."""

import ctypes
import errno
import mmap
import os
import re
import resource
import signal
import socket
import stat
import sys

import pytest

from harness import KIB, MIB, fails_with, host, noise, read, sha256, snapshot, write

GIB = 1 << 30
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE = 1, 2, 8
NOREPLACE, EXCHANGE = 1, 2


def libc(name, *arguments):
    """For the calls that Python lacks."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    words = [it if isinstance(it, bytes) else ctypes.c_long(it) for it in arguments]
    function.restype = ctypes.c_long if name == "mmap" else ctypes.c_int
    if (result := function(*words)) == -1:
        raise OSError(ctypes.get_errno(), name)
    return result


def rename(old, new, flags):
    at_cwd = -100
    libc("renameat2", at_cwd, old.encode(), at_cwd, new.encode(), flags)


def create(path):
    return os.open(path, os.O_CREAT | os.O_RDWR, 0o644)


def map_and_close(path, size):
    """Python's own mappings keep a descriptor open."""
    fd = create(path)
    os.ftruncate(fd, size)
    address = libc("mmap", 0, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
    os.close(fd)
    return address


def data_ranges(path):
    ranges, end = [], 0
    with open(path, "rb", buffering=0) as file:
        try:
            while True:
                start = file.seek(end, os.SEEK_DATA)
                end = file.seek(start, os.SEEK_HOLE)
                ranges.append([start, end])
        except OSError as error:
            assert error.errno == errno.ENXIO
    return ranges


def an_exchange():
    write("a/file", "file")
    write("b/directory/inner", "inner")
    inodes = [os.stat(path).st_ino for path in ("a/file", "b/directory")]
    rename("a/file", "b/directory", EXCHANGE)
    assert [os.stat(path).st_ino for path in ("b/directory", "a/file")] == inodes
    assert (os.stat("a").st_nlink, os.stat("b").st_nlink) == (3, 2)
    with fails_with(errno.ENOENT):
        rename("a", "missing", EXCHANGE)
    with fails_with(errno.EINVAL):
        rename("a", "a/file/inner", EXCHANGE)
    with fails_with(errno.EINVAL):
        rename("a", "b", EXCHANGE | NOREPLACE)


def a_mapping_that_outlives_its_descriptor_and_is_unmapped():
    address = map_and_close("file", MIB)
    ctypes.memmove(address + 4090, b"across two pages", 16)
    libc("munmap", address, MIB)


def a_mapping_that_outlives_its_descriptor_until_the_exit():
    ctypes.memmove(map_and_close("file", MIB + 5), noise(MIB + 5), MIB + 5)


def a_copy_of_pages_that_are_dirty_in_a_mapping():
    ctypes.memmove(map_and_close("file", 8 * MIB) + 5 * MIB, b"dirty", 5)
    assert any(start <= 5 * MIB < end for start, end in data_ranges("file"))
    ctypes.memmove(map_and_close("other", 8 * MIB) + 3 * MIB, b"dirty", 5)
    assert os.system("cp other copied && tar cSf - other | tar xO > untarred") == 0


def xattrs():
    write("d/file")
    for path in ("d", "d/file"):
        os.setxattr(path, "user.bytes", b"\0\xff", os.XATTR_CREATE)
        os.setxattr(path, "user.empty", b"")
        with fails_with(errno.EEXIST):
            os.setxattr(path, "user.empty", b"x", os.XATTR_CREATE)
        with fails_with(errno.ERANGE):
            libc("getxattr", path.encode(), b"user.bytes", b"?", 1)
        assert libc("getxattr", path.encode(), b"user.bytes", 0, 0) == 2
        assert os.getxattr(path, "user.empty") == b""
        os.removexattr(path, "user.empty")
        with fails_with(errno.ENODATA):
            os.setxattr(path, "user.empty", b"x", os.XATTR_REPLACE)
        assert "user.empty" not in os.listxattr(path)


def allocation_and_punching():
    fd = create("file")
    os.write(fd, noise(MIB))
    libc("fallocate", fd, 0, MIB // 2, MIB)
    libc("fallocate", fd, KEEP_SIZE, 0, 3 * MIB)
    libc("fallocate", fd, KEEP_SIZE | PUNCH_HOLE, 1001, 300_000)
    punched = noise(MIB)[:1001] + bytes(300_000) + noise(MIB)[301_001:]
    assert read("file") == punched + bytes(MIB // 2)


def a_fifo_and_a_socket():
    os.mkfifo("fifo")
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("socket")
    server.listen()
    if os.fork() == 0:
        client.connect("socket")
        client.send(read("fifo"))
        os._exit(0)
    write("fifo", "through both")
    write("received", server.accept()[0].recv(100))
    assert [stat.filemode(os.stat(name).st_mode)[0] for name in ("fifo", "socket")] == ["p", "s"]
    os.unlink("fifo")
    os.unlink("socket")


def a_listing_while_entries_come_and_go():
    staying = [f"stays-{number}" for number in range(1500)]
    write("file")
    for name in staying:
        os.link("file", name)
    seen = []
    for number, entry in enumerate(os.scandir()):
        seen.append(entry.name)
        assert entry.inode() == os.stat("file").st_ino
        if number < 300:
            os.link("file", f"new-{number}")
            os.rename(f"new-{number}", f"renamed-{number}")
            if number % 50:
                os.unlink(f"renamed-{number}")
            else:
                os.listdir()  # another reader refills the kernel's cache of the listing
    assert len(seen) == len(set(seen)) and set(staying) <= set(seen)


def changes_move_ctime():
    def moves(change):
        before = os.stat("file").st_ctime_ns
        while os.stat(write("clock", "x")).st_ctime_ns <= before:  # a disk's clock is coarse
            pass
        change()
        return os.stat("file").st_ctime_ns > before

    write("file")
    assert moves(lambda: os.chmod("file", 0o600))
    assert moves(lambda: os.link("file", "other"))
    assert moves(lambda: os.rename("other", "moved"))
    assert moves(lambda: os.unlink("moved"))
    assert moves(lambda: os.setxattr("file", "user.a", b"b"))
    assert moves(lambda: os.utime("file", (1, 1)))
    assert moves(lambda: libc("fallocate", create("file"), 0, 0, 10))
    assert not moves(lambda: read("file"))


@pytest.mark.parametrize("scenario", [
    an_exchange, a_mapping_that_outlives_its_descriptor_and_is_unmapped,
    a_mapping_that_outlives_its_descriptor_until_the_exit,
    a_copy_of_pages_that_are_dirty_in_a_mapping, xattrs, allocation_and_punching,
    a_fifo_and_a_socket, a_listing_while_entries_come_and_go, changes_move_ctime,
], ids=lambda function: function.__name__)
def test_as_on_a_disk(jobfs, tmp, scenario):
    (tmp / "disk").mkdir()
    host(scenario, cwd="disk")
    job = jobfs.run(scenario)
    jobfs("stop")
    expected = snapshot("disk")
    assert snapshot(job.files) == expected
    assert {path: (it["sha256"], it["status"]) for path, it in job.artifacts.items()} == {
        path: (it, "available") for path, it in expected.items() if it != "directory"}


def test_pages_that_are_dirty_in_a_mapping_outlive_a_killed_sandbox(jobfs):
    def write_and_wait():
        ctypes.memmove(map_and_close("file", MIB), noise(MIB), MIB)
        print("written")
        signal.pause()

    job = jobfs.start(write_and_wait).expect("written")
    jobfs("stop")
    record = job.wait(status=None).artifacts["file"]
    assert (record["sha256"], record["status"]) == (sha256(noise(MIB)), "incomplete")


def test_inode_numbers_are_distinct_and_outlive_the_job_and_the_daemon(jobfs):
    script = "mkdir d; touch a d/b; ln -s a c; stat -c %i . a c d d/b"
    jobs = [jobfs.run(script) for _ in range(2)]
    assert len({number for job in jobs for number in job.out.split()}) == 10
    jobfs("stop")
    for job in reversed(jobs):
        assert host("stat -c %i . a c d d/b", cwd=job.files).out == job.out


def test_holes_are_exact_and_have_no_blocks(jobfs):
    def make_holes():
        fd = create("file")
        os.pwrite(fd, noise(MIB), 1001)
        os.pwrite(fd, b"far", 9 * MIB)
        libc("fallocate", fd, KEEP_SIZE | PUNCH_HOLE, 5003, MIB // 2)
        libc("fallocate", fd, 0, 0, 20 * MIB)
        with fails_with(errno.EOPNOTSUPP):
            libc("fallocate", fd, COLLAPSE_RANGE, 0, 4096)
        return [data_ranges("file"), os.fstat(fd).st_size, os.fstat(fd).st_blocks]

    ranges = [[1001, 5003], [5003 + MIB // 2, 1001 + MIB], [9 * MIB, 9 * MIB + 3]]
    job = jobfs.run(make_holes)
    jobfs("stop")
    status = os.stat(job.files / "file")
    assert job.json == [data_ranges(job.files / "file"), status.st_size, status.st_blocks]
    assert job.json[:2] == [ranges, 20 * MIB]
    assert MIB // 2 < status.st_blocks * 512 <= MIB // 2 + 4 * KIB


def test_fallocate_and_copies_count_against_the_quota(jobfs):
    def pass_it():
        fd = create("file")
        with fails_with(errno.EDQUOT):
            libc("fallocate", fd, 0, 0, MIB + 1)
        assert os.fstat(fd).st_size == 0
        os.write(fd, noise(MIB // 2))
        libc("fallocate", fd, 0, 0, MIB)
        with fails_with(errno.EDQUOT):
            os.copy_file_range(fd, create("copy"), MIB, 0, 0)

    job = jobfs.run(pass_it, max_bytes=MIB)
    assert {path: it["size_bytes"] for path, it in job.artifacts.items()} == {
        "file": MIB, "copy": 0}


def test_a_job_has_only_user_xattrs_and_cannot_forge_ours(jobfs):
    def try_others():
        write("file")
        with fails_with(errno.EOPNOTSUPP):
            os.setxattr("file", "other.name", b"x")
        for name in ("trusted.name", "security.name"):  # the kernel may refuse these first
            with fails_with(errno.EOPNOTSUPP, errno.EPERM):
                os.setxattr("file", name, b"x")
        for name in ("user.jobfs.sha256", "user.jobfs.new"):
            with fails_with(errno.EPERM):
                os.setxattr("file", name, b"x")
            with fails_with(errno.EPERM):
                os.removexattr("file", name)

    file = jobfs.run(try_others).files / "file"
    assert b"x" not in [os.getxattr(file, name) for name in os.listxattr(file)]


def test_a_file_has_128_kib_of_xattrs(jobfs):
    def fill_them():
        write("file")
        for name in "abcd":
            os.setxattr("file", f"user.{name}", noise(31 * KIB, name))
        with fails_with(errno.ENOSPC):
            os.setxattr("file", "user.e", bytes(4 * KIB))
        with fails_with(errno.ENOSPC):
            os.setxattr("file", "user.a", bytes(35 * KIB))
        os.removexattr("file", "user.d")
        os.setxattr("file", "user.e", noise(31 * KIB, "e"))

    job = jobfs.run(fill_them)
    jobfs("stop")
    for name in "abce":
        assert os.getxattr(job.files / "file", f"user.{name}") == noise(31 * KIB, name)


def test_a_path_has_8191_bytes_however_it_is_made(jobfs):
    def go_deep():
        write("short/file")
        top = os.open(".", os.O_RDONLY)
        for _ in range(40):
            os.mkdir("d" * 199)
            os.chdir("d" * 199)
        write("f" * 191, "fits")
        for make in (write, os.mkdir, lambda name: os.link("f" * 191, name),
                     lambda name: os.rename("short", name[:187], src_dir_fd=top),
                     lambda _: os.rename("d" * 199, "d" * 200, src_dir_fd=top, dst_dir_fd=top)):
            with fails_with(errno.ENAMETOOLONG):
                make("g" * 192)

    assert sorted(map(len, jobfs.run(go_deep).artifacts)) == [len("short/file"), 8191]


def hold_open_all_it_can():
    """In as many processes as their own limit makes necessary."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.mknod("file")
    count, code = 0, errno.EMFILE
    while code == errno.EMFILE and count < 70_000:
        reader, writer = os.pipe()
        if os.fork() == 0:
            try:
                while count < 70_000:
                    os.open("file", os.O_RDONLY)
                    count += 1
            except OSError as error:
                code = error.errno
            os.write(writer, b"%d %d" % (count, code))
            sys.stdin.read()
            os._exit(0)
        count, code = map(int, os.read(reader, 100).split())
    print(count, errno.errorcode[code])
    sys.stdin.read()


def test_a_job_that_has_all_its_files_open_harms_no_other(jobfs):
    greedy = jobfs.start(hold_open_all_it_can).expect("65536 ENFILE")
    assert jobfs.run("echo x > file; cat file").out == "x\n"
    greedy.wait()


def bytes_read_by(pid):
    return int(re.search(rb"rchar: (\d+)", read(f"/proc/{pid}/io"))[1])


def copy_all(source, destination):
    with open(source, "rb") as old, open(destination, "wb") as new:
        while os.copy_file_range(old.fileno(), new.fileno(), GIB):
            pass
        os.fsync(new.fileno())


@pytest.fixture
def large(jobfs):
    """A file of 32 MiB in a finished job, which is in no cache of the daemon or the mount."""
    job = jobfs.run("head -c 32M /dev/urandom > large")
    jobfs("stop")
    return job.files / "large"


def test_copy_file_range_moves_no_bytes(jobfs, large):
    pid, copy = jobfs.pid, jobfs.mount / "spaces/kept/copy"
    copy.parent.mkdir()
    before = bytes_read_by(pid)
    with open(large, "rb") as old, open(copy, "wb") as new:
        assert os.copy_file_range(old.fileno(), new.fileno(), GIB, 1, 3) == 32 * MIB - 1
        os.fsync(new.fileno())
        assert bytes_read_by(pid) - before < 4 * MIB  # before the close, which has it hashed
    assert read(copy) == bytes(3) + read(large)[1:]
    assert bytes_read_by(pid) - before > 30 * MIB, "the count sees no reads"
    assert jobfs.stored_bytes() < 35 * MIB


def test_a_shared_copy_and_its_source_go_their_own_ways(jobfs):
    def copy_and_change():
        copy_all(write("first", noise(5 * MIB)), "second")
        copy_all("second", "third")
        os.pwrite(create("first"), b"changed", 0)
        os.truncate("second", MIB)

    job = jobfs.run(copy_and_change)
    jobfs("stop")
    content = noise(5 * MIB)
    assert snapshot(job.files) == {"first": sha256(b"changed" + content[7:]),
                                   "second": sha256(content[:MIB]), "third": sha256(content)}


def test_sniffing_a_large_file_loads_little_of_it(jobfs, large):
    pid = jobfs.pid
    before = bytes_read_by(pid)
    with open(large, "rb", buffering=0) as file:
        start = file.read(512)
    assert 0 < bytes_read_by(pid) - before < 2 * MIB
    assert read(large)[:512] == start
