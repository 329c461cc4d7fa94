"""O_TMPFILE: a file that has no name until linkat() gives it one."""

import errno
import os
import stat

import pytest

from harness import KIB, MIB, fails_with, host, noise, python, read, sha256


def make_unnamed(content=b"", directory=".", flags=0):
    file = os.open(directory, os.O_TMPFILE | os.O_RDWR | flags, 0o640)
    os.write(file, content)
    return file


def give_name(file, name):
    """Python calls linkat() with AT_SYMLINK_FOLLOW only if it is given a directory."""
    here = os.open(".", os.O_PATH)
    try:
        os.link(f"/proc/self/fd/{file}", name, dst_dir_fd=here)
    finally:
        os.close(here)


def use_unnamed_files(top):
    os.chdir(top)
    os.mkdir("other")
    before = os.stat(".").st_mtime_ns
    file = make_unnamed(b"first")
    assert (os.fstat(file).st_nlink, os.fstat(file).st_mode) == (0, stat.S_IFREG | 0o640)
    assert (os.listdir("."), os.stat(".").st_mtime_ns) == (["other"], before)
    os.setxattr(file, "user.note", b"kept")
    with fails_with(errno.EEXIST):
        give_name(file, "other")
    give_name(file, "other/named")
    os.write(file, b" second")
    assert os.fstat(file).st_nlink == 1 and os.path.samestat(os.fstat(file), os.stat("other/named"))
    assert (read("other/named"), os.getxattr("other/named", "user.note")) == (
        b"first second", b"kept")

    with fails_with(errno.ENOENT):
        give_name(make_unnamed(b"private", flags=os.O_EXCL), "never")
    once = make_unnamed(b"once")
    give_name(once, "once")
    os.unlink("once")
    with fails_with(errno.ENOENT):
        give_name(once, "twice")
    assert os.pread(once, 9, 0) == b"once"


@pytest.mark.kernel
def test_it_behaves_as_on_a_disk_and_gives_one_artifact(jobfs, tmp):
    os.mkdir("disk")
    host(python(use_unnamed_files, tmp / "disk"))
    job = jobfs.run(python(use_unnamed_files, "/artifacts"))
    assert {path: each["sha256"] for path, each in job.artifacts.items()} == {
        "other/named": sha256(b"first second")}
    assert job.statuses == {"other/named": "available"}
    jobfs.run(python(use_unnamed_files, "/spaces/shared"), space="shared")
    assert read(jobfs.mount / "spaces/shared/other/named") == b"first second"
    with fails_with(errno.EROFS):
        make_unnamed(directory=job.files)
    assert jobfs("verify", "--json").json["ok"]


def test_the_quotas_count_it_while_it_is_open_and_when_it_gets_its_name(jobfs):
    def hold_closed(content):
        file = make_unnamed(content)
        held = os.open(f"/proc/self/fd/{file}", os.O_PATH)
        os.close(file)
        return held

    def program(hold_closed):
        for _ in range(8):
            os.close(make_unnamed(bytes(600 * KIB)))
        files = [make_unnamed() for _ in range(3)]
        with fails_with(errno.EDQUOT):
            make_unnamed()
        os.write(files[0], bytes(MIB))
        with fails_with(errno.EDQUOT):
            os.write(files[1], b"x")
        for file in files:
            os.close(file)

        large = [hold_closed(bytes(600 * KIB)) for _ in range(2)]
        small = [hold_closed(b"x") for _ in range(3)]
        give_name(large[0], "large")
        with fails_with(errno.EDQUOT):
            give_name(large[1], "too-large")
        give_name(small[0], "second")
        give_name(small[1], "third")
        with fails_with(errno.EDQUOT):
            give_name(small[2], "fourth")
        print("as expected")

    job = jobfs.run(python(program, hold_closed), status=None, max_bytes="1MiB", max_files=3)
    assert job.out == "as expected\n", job.err
    assert job.statuses == dict.fromkeys(["large", "second", "third"], "available")


def test_a_checkpoint_has_it_only_once_it_has_a_name(jobfs):
    def program():
        file = make_unnamed(noise(MIB))
        print("written")
        input()
        give_name(file, "named")

    job = jobfs.create()
    writer = job.start(program)
    writer.expect("written")
    job.exec("true")
    writer.send()
    writer.wait()
    job.finish()
    jobfs("stop")
    early = jobfs.run("ls; stat -f -c '%b %f' .", **{"from": f"{job.id}@2"})
    blocks, free = early.out.split()
    assert blocks == free and early.artifacts == {}
    assert read(job.dir / "checkpoints/1/named") == read(job.files / "named") == noise(MIB)
    assert jobfs("verify", "--json").json["ok"]


def test_after_a_crash_it_is_whole_or_gone(jobfs):
    def program():
        os.fsync(make_unnamed(noise(3 * MIB)))
        give_name(make_unnamed(b"whole"), "named")
        os.fsync(os.open(".", os.O_RDONLY))
        print("synced")
        input()

    job = jobfs.start(program)
    job.expect("synced")
    jobfs.crash()
    job.wait(None)
    assert os.listdir(job.files) == ["named"] and read(job.files / "named") == b"whole"
    jobfs("gc")
    assert jobfs("verify", "--json").json["ok"] and jobfs.stored_bytes() < 2 * MIB
