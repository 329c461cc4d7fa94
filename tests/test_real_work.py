"""Programs that ask much of a file system get what they would from a disk."""

import contextlib
import os
import shutil
import sqlite3
import stat
import tarfile
import wave
import zipfile

import pytest

from harness import MIB, host, noise, python, read, sha256, snapshot, write

MAKEFILE = """
program: main.o libparts.a
\t$(CC) -o $@ $^
libparts.a: part.o
\t$(AR) rcs $@ $^
"""


def make_a_varied_tree():
    write("tree/d/data", noise(MIB), mode=0o640)
    write("tree/read-only", "text", mode=0o444)
    os.setxattr(write("tree/script", "#!/bin/sh\n", mode=0o755), "user.note", b"kept")
    os.truncate(write("tree/sparse", "start"), 8 * MIB)
    os.link("tree/d/data", "tree/same")
    os.symlink("d/data", "tree/link")
    os.mkfifo("tree/fifo")
    os.mkdir("tree/empty", 0o700)
    for number, path in enumerate(["d/data", *sorted(os.listdir("tree"))]):
        os.utime(f"tree/{path}", ns=(0, 10**18 + number), follow_symlinks=False)


def details(top):
    found = {}
    for path, content in snapshot(top).items():
        status = os.lstat(f"{top}/{path}")
        notes = os.listxattr(f"{top}/{path}", follow_symlinks=False)
        found[path] = [content, stat.filemode(status.st_mode), status.st_nlink, status.st_mtime_ns,
                       "user.note" in notes, status.st_blocks * 512 < status.st_size - MIB]
    return found


def copy_there_and_back(command):
    os.chdir("/tmp")
    make_a_varied_tree()
    expected, route = details("tree"), ["/tmp/tree", "/artifacts/a", "/artifacts/b", "/spaces/s/c"]
    for old, new in zip(route, [*route[1:], "/tmp/back"]):
        assert os.system(command.format(old=old, new=new)) == 0
        assert details(new) == expected, new
    return len(expected)


@pytest.mark.parametrize("command", [
    "cp -a {old} {new}",
    "mv {old} {new}",
    "rsync -aHXS {old}/ {new}",
    "mkdir {new}; tar -C {old} --posix --xattrs -cS . | tar -C {new} --xattrs -xp",
], ids=["cp", "mv", "rsync", "tar"])
def test_a_copy_keeps_modes_times_links_xattrs_and_holes(jobfs, command):
    assert jobfs.run(python(copy_there_and_back, command), space="s").json == 9


def test_copy2_and_a_second_touch(jobfs):
    def copy_and_touch():
        os.utime(write("/tmp/file", "x", mode=0o751), ns=(1, 2))
        os.setxattr("/tmp/file", "user.note", b"kept")
        shutil.copy2(shutil.copy2("/tmp/file", "first"), "second")
        assert os.system("touch first && touch first") == 0

    files = jobfs.run(copy_and_touch).files
    assert os.getxattr(files / "second", "user.note") == b"kept"
    assert host("stat -c '%a %.9Y' second", cwd=files).out == "755 0.000000002\n"
    assert (files / "first").stat().st_mtime > 1e9


def test_rsync_finds_nothing_left_to_do_after_a_restart(jobfs):
    make_a_varied_tree()
    rsync = ["rsync", "-aHXi", "tree/", jobfs.mount / "spaces/s"]
    assert "d/data" in host(rsync).out
    jobfs("stop")
    jobfs("mount")
    assert host([*rsync, "--checksum"]).out == ""


def test_git_goes_on_in_a_space_after_a_restart(jobfs):
    git = "git config --global user.email someone@example.com; cd /spaces/s\n"
    jobfs.run(git + """
        git init -q .; seq 1000 > numbers; ln -s numbers link; install /dev/null script
        git add .; git commit -qm First
    """, space="s")
    jobfs("stop")
    # diff-files trusts the index, so it lists any file whose inode number or times have moved.
    job = jobfs.run(git + """
        git diff-files --name-only
        git checkout -qb side; seq 2000 > numbers; git commit -qam Second; git checkout -q -
        git merge -q side; git gc -q --prune=now; git fsck --strict
        git clone -q . /artifacts/clone; cd /artifacts/clone; git status --porcelain
        git log --format=%s
    """, space="s")
    assert job.out == "Second\nFirst\n"


def test_make_rebuilds_what_changed_and_no_more(jobfs):
    space = jobfs.mount / "spaces/s"
    write(space / "Makefile", MAKEFILE)
    write(space / "main.c", "int part(void); int main(void) { return part(); }")
    write(space / "part.c", "int part(void) { return 3; }")
    build = "cd /spaces/s; make -j2; make -q; ./program"
    assert "main.c" in jobfs.run(build, space="s", status=3).out
    write(space / "part.c", "int part(void) { return 4; }")
    rebuilt = jobfs.run(build, space="s", status=4).out
    assert "part.c" in rebuilt and "main.c" not in rebuilt


def connect(path):
    database = sqlite3.connect(path, timeout=60, isolation_level=None)
    assert database.execute("pragma journal_mode = wal").fetchone() == ("wal",)
    database.execute("create table if not exists rows (writer, number, padding)")
    return database


def insert_for_ever():
    """Tells of each row once it is committed."""
    connect("data.db").close()
    writer = int(os.fork() == 0)
    database = connect("data.db")
    for number in range(10**9):
        database.execute("insert into rows values (?, ?, randomblob(3000))", [writer, number])
        os.write(1, b"%d|%d\n" % (writer, number))
        os.read(0, 1)


def test_sqlite_keeps_every_committed_row_when_the_sandbox_is_killed(jobfs):
    job, committed = jobfs.start(insert_for_ever), set()
    while len(committed) < 50 or len({row[0] for row in committed}) < 2:
        committed.add(job.send().popen.stdout.readline().decode().strip())
    job.send("." * 10_000)
    jobfs("stop")
    committed.update(job.wait(status=None).out.split())
    assert job.statuses["data.db-wal"] == "incomplete"
    host(["cp", "--no-preserve=mode", job.files / "data.db", job.files / "data.db-wal", "."])
    query = "pragma integrity_check; select writer, number from rows"
    verdict, *rows = host(["sqlite3", "data.db", query]).out.split()
    assert verdict == "ok" and committed <= set(rows)


def count_up(path, writer):
    """Each number is one more than the last that any writer stored."""
    with contextlib.closing(connect(path)) as database:
        for _ in range(50):
            database.execute("insert into rows select ?, count(*), randomblob(3000) from rows",
                             [writer])


def test_sqlite_is_shared_by_two_jobs_and_the_host(jobfs):
    path = jobfs.mount / "spaces/s/data.db"
    path.parent.mkdir()
    with contextlib.closing(connect(path)) as database:
        jobs = [jobfs.start(python(count_up, "/spaces/s/data.db", name), space="s")
                for name in "ab"]
        count_up(path, "host")
        for job in jobs:
            job.wait()
        assert database.execute("select count(distinct number) from rows").fetchone() == (150,)
    jobfs("stop")
    jobfs("mount")
    query = "pragma integrity_check; select count(*) from rows"
    assert host(["sqlite3", path, query]).out == "ok\n150\n"


def test_formats_that_patch_their_headers_have_the_published_hash(jobfs):
    def write_them():
        with wave.open("sound.wav", "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            for number in range(20):
                sound.writeframes(noise(100_000, number))
        for name in ("first", "appended"):
            with zipfile.ZipFile("out.zip", "a") as archive:
                archive.writestr(name, noise(2 * MIB, name))

    job = jobfs.run(write_them)
    jobfs("stop")
    assert {path: it["sha256"] for path, it in job.artifacts.items()} == snapshot(job.files)
    with wave.open(str(job.files / "sound.wav")) as sound:
        assert sound.getnframes() == 1_000_000
    with zipfile.ZipFile(job.files / "out.zip") as archive:
        assert [archive.read(name) for name in archive.namelist()] == [
            noise(2 * MIB, "first"), noise(2 * MIB, "appended")]


def test_many_small_files_come_and_go_and_give_their_quota_back(jobfs):
    for number in range(500):
        write(f"modules/{number // 20}/{number}.js", noise(500, number))
    with tarfile.open("modules.tar", "w") as archive:
        archive.add("modules")
    job = jobfs.run("""
        tar xf /inputs/modules.tar; rm -r modules; tar xf /inputs/modules.tar
        rm -r modules/[1-9]*
    """, input="modules.tar", max_files=600)
    assert {path: it["sha256"] for path, it in job.artifacts.items()} == {
        f"modules/0/{name}": sha256(read(f"modules/0/{name}")) for name in os.listdir("modules/0")}
