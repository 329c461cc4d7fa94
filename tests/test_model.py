"""Random calls in a space and in a plain directory give the same results, errors and tree.

    JOBFS_TEST_SEEDS=1-500 JOBFS_TEST_STEPS=20000 tests/run tests/test_model.py

A seed repeats its run for the same user. Each seed is one test, with a test's time limit.
"""

import collections
import ctypes
import errno
import mmap
import os
import random
import stat

import pytest

from harness import MIB, read, sha256

SEEDS = [int(end) for end in os.environ.get("JOBFS_TEST_SEEDS", "1-2").split("-")]
STEPS = int(os.environ.get("JOBFS_TEST_STEPS", 4000))
STEPS_PER_DAEMON = 1000
SLOTS = 8
LONG_AGO = 10**18  # in nanoseconds; the times that the test sets are all before it
AT_FDCWD = -100
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 2, 16
LIBC = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


def describe(status):
    """What two file systems must agree on. Each has its own clock, and way to size a directory."""
    size = None if stat.S_ISDIR(status.st_mode) else status.st_size
    mtime = status.st_mtime_ns if status.st_mtime_ns < LONG_AGO else "recent"
    return stat.filemode(status.st_mode), status.st_nlink, status.st_uid, status.st_gid, size, mtime


def xattrs(path):
    return {name: os.getxattr(path, name, follow_symlinks=False)
            for name in os.listxattr(path, follow_symlinks=False) if name.startswith("user.")
            and not name.startswith("user.jobfs.")}


class ArgumentPicker:
    """Draws each argument of an operation by its name."""

    def __init__(self, seed, disk):
        self.rng, self.disk = random.Random(seed), disk

    def draw(self, operation):
        code = operation.__code__
        return [getattr(self, name.rstrip("2"))() for name in code.co_varnames[1:code.co_argcount]]

    def mostly(self, usual, *rare):
        return usual if self.rng.random() < 0.88 else self.rng.choice(rare)

    def wander(self, stop):
        path = "."
        while isinstance(names := outcome(os.listdir, self.disk / path), list) and names:
            if self.rng.random() < stop:
                break
            path += "/" + self.rng.choice(sorted(names))
            stop = max(stop, 0.4)
        return path

    def old(self):
        """Most often something that exists, and never the top, whose parents differ."""
        path = self.wander(stop=0)
        if path == ".":
            return self.new()
        return self.mostly(path, path + "/", path + "/.", path + "/missing", self.new())

    def new(self):
        path = self.wander(stop=0.4)
        if not outcome(os.path.isdir, self.disk / path):
            path = self.mostly(os.path.dirname(path), path)
        name = self.rng.choice("abcdefgh")
        return f"{path}/{self.mostly(name, name + '/', 'n' * 255, 'n' * 256, 'é ' + name)}"

    def any(self):
        return self.rng.choice([self.old, self.new])()

    def target(self):
        """It only goes down, so that no call leaves the two directories."""
        return self.mostly(self.rng.choice("abcdefgh"), "a/b", "c/", "", "t/" * 400)

    def slot(self):
        return self.rng.randrange(SLOTS)

    def flags(self):
        extras = {os.O_CREAT: 0.6, os.O_EXCL: 0.1, os.O_TRUNC: 0.1, os.O_APPEND: 0.1,
                  os.O_NOFOLLOW: 0.1, os.O_DIRECTORY: 0.03, os.O_SYNC: 0.03}
        access = self.mostly(os.O_RDWR, os.O_RDONLY, os.O_WRONLY)
        return access | sum(flag for flag, odds in extras.items() if self.rng.random() < odds)

    def mode(self):
        mode = self.rng.randrange(0o1000)
        return self.mostly(mode | 0o700, mode, mode | 0o1700, mode | 0o2700, mode | 0o6700)

    def size(self):
        return self.rng.randrange(1 << self.rng.randrange(20))

    def offset(self):
        """Often at the edge of a page, and at times near 4 MiB, where a file's first span ends."""
        size = self.size()
        return self.mostly(self.rng.choice([size, size & ~4095]), 4 * MIB - size, -1)

    def content(self):
        size = self.size()
        return self.rng.choice([self.rng.randbytes, bytes, b"t".__mul__])(size)

    def value(self):
        return self.rng.randbytes(self.rng.choice([0, 1, 300]))

    def attribute(self):
        return self.mostly("user." + self.rng.choice("xyz"), "user." + "n" * 251, "unknown.x")

    def time(self):
        return self.mostly(self.rng.randrange(LONG_AGO), 0, -1, -10**17 - 1)

    def owner(self):
        return self.rng.choice([-1, os.getuid(), 12345])

    def bits(self):
        return self.rng.choice([0, 0, 1, 2, 3])

    def allocation(self):
        return self.rng.choice([0, KEEP_SIZE, KEEP_SIZE | PUNCH_HOLE, PUNCH_HOLE, ZERO_RANGE])


class Operations:
    """The calls, in one directory. A descriptor stays in its slot whatever happens to its name."""

    def __init__(self, top):
        self.top, self.fds = f"{top}/", [-1] * SLOTS

    def mkdir(self, new, mode):
        os.mkdir(self.top + new, mode)

    def mkfifo(self, new, mode):
        os.mkfifo(self.top + new, mode)

    def symlink(self, target, new):
        os.symlink(target, self.top + new)

    def link(self, old, new):
        os.link(self.top + old, self.top + new, follow_symlinks=False)

    def unlink(self, old):
        os.unlink(self.top + old)

    def rmdir(self, old):
        os.rmdir(self.top + old)

    def rename(self, old, any, bits):
        """The bits are RENAME_NOREPLACE and RENAME_EXCHANGE."""
        checked(LIBC.renameat2(AT_FDCWD, os.fsencode(self.top + old),
                               AT_FDCWD, os.fsencode(self.top + any), bits))

    def stat(self, old, bits):
        return describe(os.stat(self.top + old, follow_symlinks=bits > 0))

    def readlink(self, old):
        return os.readlink(self.top + old)

    def listdir(self, old):
        return sorted((entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink())
                      for entry in os.scandir(self.top + old))

    def chmod(self, old, mode):
        os.chmod(self.top + old, mode)

    def chown(self, old, owner, owner2):
        os.lchown(self.top + old, owner, owner2)

    def utime(self, old, time, time2):
        """Only here is atime compared: a disk moves it on reading, or on following a link."""
        fd = os.open(self.top + old, os.O_PATH | os.O_NOFOLLOW)
        try:
            os.utime(self.top + old, ns=(time, time2), follow_symlinks=False)
            return os.fstat(fd).st_atime_ns
        finally:
            os.close(fd)

    def truncate(self, old, offset):
        os.truncate(self.top + old, offset)

    def setxattr(self, old, attribute, value, bits):
        """The bits are XATTR_CREATE and XATTR_REPLACE."""
        os.setxattr(self.top + old, attribute, value, bits)

    def getxattr(self, old, attribute):
        return os.getxattr(self.top + old, attribute)

    def removexattr(self, old, attribute):
        os.removexattr(self.top + old, attribute)

    def open(self, slot, any, flags, mode):
        fd = os.open(self.top + any, flags | os.O_NONBLOCK, mode)
        if stat.S_ISFIFO(os.fstat(fd).st_mode):  # its calls are the kernel's alone
            return os.close(fd)
        outcome(self.close, slot)
        self.fds[slot] = fd

    def close(self, slot):
        fd, self.fds[slot] = self.fds[slot], -1
        os.close(fd)

    def fstat(self, slot):
        return describe(os.fstat(self.fds[slot]))

    def fchmod(self, slot, mode):
        os.fchmod(self.fds[slot], mode)

    def futimes(self, slot, time):
        checked(LIBC.futimens(self.fds[slot], (ctypes.c_long * 4)(*2 * divmod(time, 10**9))))

    def fsync(self, slot):
        checked(LIBC.fsync(self.fds[slot]))

    def write(self, slot, content):
        return os.write(self.fds[slot], content)

    def pwrite(self, slot, content, offset):
        return os.pwrite(self.fds[slot], content, offset)

    def pread(self, slot, size, offset):
        os.posix_fadvise(self.fds[slot], 0, 0, os.POSIX_FADV_DONTNEED)  # or the cache would answer
        return [sha256(os.pread(self.fds[slot], size, offset))]

    def ftruncate(self, slot, offset):
        os.ftruncate(self.fds[slot], offset)

    def fallocate(self, slot, allocation, offset, size):
        fd = self.fds[slot]
        end = os.fstat(fd).st_size
        checked(LIBC.fallocate(fd, allocation, *map(ctypes.c_long, (offset, size))))
        zeroed = allocation & (PUNCH_HOLE | ZERO_RANGE) and offset < end
        if not zeroed and os.fstat(fd).st_size == end:
            os.utime(fd)  # file systems differ on whether a call that changed no byte moves mtime

    def copy_file_range(self, slot, slot2, size, offset, offset2):
        """Either file system may copy less than it was asked to."""
        done = 0
        while count := os.copy_file_range(self.fds[slot], self.fds[slot2], size - done,
                                          offset + done, offset2 + done):
            done += count
        return done

    def map_and_write(self, slot, offset, content):
        size = os.fstat(self.fds[slot]).st_size
        if content and 0 <= offset < size and stat.S_ISREG(os.fstat(self.fds[slot]).st_mode):
            with mmap.mmap(self.fds[slot], size) as mapping:
                before = sha256(mapping[offset:offset + len(content)])
                mapping[offset:offset + len(content)] = content[:size - offset]
                return [before]

    def read_around_holes(self, slot):
        """File systems differ on where holes are, but no hole may hide data."""
        fd = self.fds[slot]
        if stat.S_ISREG(os.fstat(fd).st_mode):
            position, end = os.lseek(fd, 0, os.SEEK_CUR), 0
            content = bytearray(os.fstat(fd).st_size)
            os.pread(fd, 0, 0)  # fails alike on both unless it is open for reading
            while (start := outcome(os.lseek, fd, end, os.SEEK_DATA)) != "ENXIO":
                end = os.lseek(fd, start, os.SEEK_HOLE)
                content[start:end] = os.pread(fd, end - start, start)
            os.lseek(fd, position, os.SEEK_SET)
            return [sha256(content)]


OPERATIONS = [call for name, call in vars(Operations).items() if not name.startswith("_")]
OPERATIONS += 3 * [Operations.open] + 2 * [Operations.rename, Operations.pwrite, Operations.unlink]


def contents(path, mode):
    if stat.S_ISREG(mode):
        return sha256(read(path))
    return os.readlink(path) if stat.S_ISLNK(mode) else None


def describe_tree(top):
    """All that can be seen of each path, with the first name of its file."""
    found, first_names, paths = {}, {}, ["."]
    for path in paths:
        found[path] = status = outcome(os.lstat, top / path)
        if isinstance(status, str):
            continue
        names = outcome(os.listdir, top / path) if stat.S_ISDIR(status.st_mode) else None
        if isinstance(names, list):
            paths += [f"{path}/{name}" for name in sorted(names)]
        found[path] = (describe(status), first_names.setdefault(status.st_ino, path),
                       outcome(xattrs, top / path), outcome(contents, top / path, status.st_mode))
    return found


def spell(operation, arguments):
    words = [f"{len(it)} bytes" if isinstance(it, bytes) else repr(it)[:60] for it in arguments]
    return f"{operation.__name__}({', '.join(words)})"


def apply(sides, picker, steps, history):
    """Yields the operations that succeeded."""
    try:
        for step in steps:
            operation = picker.rng.choice(OPERATIONS)
            arguments = picker.draw(operation)
            ours, theirs = (outcome(operation, side, *arguments) for side in sides)
            history.append(f"step {step}: {spell(operation, arguments)} -> {theirs}")
            assert ours == theirs
            if theirs not in errno.errorcode.values():
                yield operation
    finally:
        for side in sides:
            for slot in range(SLOTS):
                outcome(side.close, slot)


@pytest.mark.parametrize("seed", range(SEEDS[0], SEEDS[-1] + 1))
def test_a_space_matches_a_plain_directory(jobfs, tmp, seed):
    space, disk = jobfs.mount / "spaces/model", tmp / "disk"
    for top in (space, disk):
        top.mkdir(0o755)
        os.chown(top, os.getuid(), os.getgid())  # or root's files would go to the jobs' user
    sides, picker = [Operations(space), Operations(disk)], ArgumentPicker(seed, disk)
    history, succeeded = collections.deque(maxlen=40), set()
    try:
        for start in range(0, STEPS, STEPS_PER_DAEMON):
            succeeded.update(apply(sides, picker, range(start, start + STEPS_PER_DAEMON), history))
            expected = describe_tree(disk)
            assert describe_tree(space) == expected
            jobfs("stop")
            jobfs("mount")
            assert describe_tree(space) == expected
    finally:  # pytest shows this only if the test fails
        print(*history, f"To repeat it: JOBFS_TEST_SEEDS={seed} JOBFS_TEST_STEPS={STEPS}", sep="\n")
    assert len(succeeded) > 0.8 * len(set(OPERATIONS)), "the run did little but fail"
