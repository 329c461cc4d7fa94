"""jobfs export, to a directory and to each kind of archive."""

import os
import signal
import socket
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import MIB, Process, host, noise, python, read, snapshot, wait_until, write

TARS = ["out.tar", "out.tar.zst", "out.tar.gz"]
EXACT = ["out", *TARS]
EVERY = [*EXACT, "out.zip"]
MOMENT = 1_600_000_000_123_456_789
GIB = 1024 * MIB


def export(jobfs, job, dest, *options):
    """Exports, unpacks an archive with the usual tool, and returns the directory."""
    assert jobfs("export", job.id, dest, *options).out == ""
    if dest.endswith(".zip"):
        jobfs.host(["unzip", "-q", "-K", "-^", dest, "-d", "out"])
    elif dest != "out":
        os.mkdir("out")
        jobfs.host(["tar", "-xpf", dest, "-C", "out"])
    return Path("out")


def make_tree():
    write("big", noise(3 * MIB + 1))
    write("empty")
    write("bin/tool", "#!/bin/sh\n", mode=0o6755)
    write("locked/secret", "secret", mode=0o600)
    os.link("big", "bin/big-too")
    os.symlink("../big", "bin/link")
    os.makedirs("hollow/inner")
    os.chmod("hollow", 0o2750)
    os.chmod("locked", 0o500)
    for path in ["big", "bin", "bin/link", "locked"]:
        os.utime(path, ns=(MOMENT, MOMENT), follow_symlinks=False)


@pytest.mark.parametrize("dest", EVERY)
def test_content_modes_times_and_links_are_kept(jobfs, dest):
    job = jobfs.run(python(make_tree))
    out = export(jobfs, job, dest)
    assert snapshot(out) == snapshot(job.files)
    modes = {"bin/tool": 0o755, "locked": 0o500, "locked/secret": 0o600, "hollow": 0o750}
    assert {path: stat.S_IMODE((out / path).stat().st_mode) for path in modes} == modes
    exact = dest in EXACT
    for path in ["big", "bin", "locked", *["bin/link"] * exact]:
        assert (out / path).lstat().st_mtime_ns == MOMENT - (0 if exact else MOMENT % 10**9)
    assert (out / "big").samefile(out / "bin/big-too") == exact


def make_files(names):
    for name in names:
        write(name, name)
    os.symlink(names[-1], "link")


UTF8 = [name.encode() for name in ["-rf", "a b\nc", "back\\slash", "caf\u00e9", "cafe\u0301",
                                   "\U0001f600" * 63]]
NOT_UTF8 = [b"latin-\xe9", b"pair-\xed\xa0\xbd\xed\xb8\x80"]


@pytest.mark.parametrize("names", [UTF8, UTF8 + NOT_UTF8], ids=["utf8", "bytes"])
@pytest.mark.parametrize("dest", ["out", "out.tar"])
def test_names_are_exact(jobfs, dest, names):
    job = jobfs.run(python(make_files, names))
    assert snapshot(export(jobfs, job, dest)) == snapshot(job.files)


def test_a_zip_has_exact_names_and_says_which_are_utf8(jobfs):
    job = jobfs.run(python(make_files, UTF8 + NOT_UTF8))
    jobfs("export", job.id, "out.zip")
    with zipfile.ZipFile("out.zip") as archive:
        found = {archive.read(name): name for name in archive.namelist() if name != "link"}
    assert found == {**{name: name.decode() for name in UTF8},
                     **{name: name.decode("cp437") for name in NOT_UTF8}}


def make_sparse_files():
    for name, offsets in {"hole": [], "ends-in-a-hole": [0], "islands": [MIB, GIB - 4]}.items():
        with open(name, "wb") as file:
            file.truncate(GIB)
            for offset in offsets:
                os.pwrite(file.fileno(), b"data", offset)


@pytest.mark.parametrize("dest", ["out", "out.tar"])
def test_holes_take_no_space(jobfs, dest):
    out = export(jobfs, jobfs.run(python(make_sparse_files)), dest)
    assert [path.stat().st_size for path in out.iterdir()] == [GIB] * 3
    assert sum(path.stat().st_blocks * 512 for path in [Path(dest), *out.iterdir()]) < 4 * MIB
    with open(out / "islands", "rb") as file:
        assert os.pread(file.fileno(), 6, MIB - 1) == b"\0data\0"
        assert os.pread(file.fileno(), 6, GIB - 5) == b"\0data"


def test_a_zip_spells_holes_out(jobfs):
    job = jobfs.run("truncate -s 2M a; echo x >> a; truncate -s 4M a")
    assert read(export(jobfs, job, "out.zip") / "a") == read(job.files / "a")


def go_deep(make):
    for _ in range(30):
        if make:
            os.mkdir("d" * 250)
        os.chdir("d" * 250)
    if make:
        os.link(write("file", "deep"), "again")
    return [read("file").decode(), os.stat("again").st_nlink]


def test_a_path_longer_than_path_max(jobfs):
    job = jobfs.run(python(go_deep, True))
    assert host(python(go_deep, False), cwd=export(jobfs, job, "out")).json == ["deep", 2]
    jobfs("export", job.id, "out.tar")
    with tarfile.open("out.tar") as archive:
        assert archive.extractfile(("d" * 250 + "/") * 30 + "file").read() == b"deep"


def make_strange_things():
    os.mkfifo("fifo")
    socket.socket(socket.AF_UNIX).bind("socket")
    write("dir/file", "inside")
    os.symlink("/artifacts/dir/file", "dir/absolute")
    os.symlink("/etc/passwd", "outside")
    os.symlink("../../..", "dir/up")


@pytest.mark.parametrize("dest", ["out", "out.tar"])
def test_no_link_leads_out_and_nothing_would_hang_a_reader(jobfs, dest):
    out = export(jobfs, jobfs.run(python(make_strange_things)), dest)
    assert sorted(os.listdir(out)) == ["dir", "outside"]
    assert (out / "dir/absolute").samefile(out / "dir/file")
    assert not (out / "outside").exists() and not (out / "dir/up").exists()


def test_include(jobfs):
    job = jobfs.run("mkdir -p out/sub src/out; touch a.csv .b.csv out/c.csv out/d.png "
                    "out/sub/e.png src/out/f 'g[1]' \u00e9")
    whole_out = "out out/c.csv out/d.png out/sub out/sub/e.png"
    for number, (globs, expected) in enumerate([
        (["*.csv"], ".b.csv a.csv out out/c.csv"),
        (["out"], whole_out + " src src/out src/out/f"),
        (["./out/"], whole_out),
        (["/artifacts/out"], whole_out),
        (["/a.csv"], "a.csv"),
        (["out/*.png"], "out out/d.png"),
        (["out/**/*.png"], "out out/d.png out/sub out/sub/e.png"),
        (["f", "g[1]", "[ab].csv"], "a.csv g[1] src src/out src/out/f"),
        (["/?"], "\u00e9"),
    ]):
        jobfs("export", job.id, f"out{number}", *(f"--include={glob}" for glob in globs))
        assert sorted(snapshot(f"out{number}")) == expected.split(), globs


@pytest.mark.parametrize("dest", ["out", "out.tar"])
def test_a_hard_link_whose_first_name_is_left_out(jobfs, dest):
    job = jobfs.run("echo x > a; ln a b; ln a c")
    out = export(jobfs, job, dest, "--include", "[bc]")
    assert read(out / "b") == b"x\n" and (out / "b").samefile(out / "c")


@pytest.mark.parametrize("dest", ["out", "out.zip"])
def test_a_glob_that_matches_nothing(jobfs, dest):
    job = jobfs.run("touch a.csv")
    jobfs("export", job.id, dest, "--include=*.csv", "--include=*.cvs", status=1).complains("*.cvs")
    assert not os.path.lexists(dest)


def test_an_empty_job(jobfs):
    job = jobfs.run("true")
    assert os.listdir(export(jobfs, job, "out.tar")) == []
    jobfs("export", job.id, "out.zip")
    jobfs("export", job.id, "directory")
    assert zipfile.ZipFile("out.zip").namelist() == os.listdir("directory") == []


def test_the_ending_chooses_the_format(jobfs):
    job = jobfs.run("touch a")
    for dest, magic in {"A.ZIP": b"PK", "a.Tar.ZST": b"\x28\xb5", "a.tgz": b"\x1f\x8b"}.items():
        jobfs("export", job.id, dest)
        assert read(dest).startswith(magic)
    for dest in ["a.tar.xz", "a.7z", "-"]:
        jobfs("export", job.id, dest, status=2).complains(dest, ".tar.zst")
        assert not os.path.lexists(dest)
    for dest in ["v1.2", "directory.zip/"]:
        jobfs("export", job.id, dest)
        assert os.listdir(dest) == ["a"]


def test_an_existing_directory_is_filled_and_otherwise_left_alone(jobfs):
    job = jobfs.run("mkdir -m 777 dir; echo new > dir/new")
    write("out/dir/old", "old")
    os.chmod("out/dir", 0o700)
    jobfs("export", job.id, "out")
    assert sorted(os.listdir("out/dir")) == ["new", "old"]
    assert stat.S_IMODE(os.stat("out/dir").st_mode) == 0o700


@pytest.mark.parametrize("setup, clash", [
    ("mkdir out/dir; echo mine > out/dir/z", "out/dir/z"),
    ("mkdir -p out/dir/z", "out/dir/z"),
    ("mkdir out/dir; ln -s ../../elsewhere/z out/dir/z", "out/dir/z"),
    ("ln -s ../elsewhere out/dir", "out/dir"),
    ("touch out/dir", "out/dir"),
])
def test_a_clash_is_named_before_anything_is_written(jobfs, setup, clash):
    job = jobfs.run("mkdir dir; touch a dir/z")
    host(f"mkdir out elsewhere; {setup}; touch -d @1 out")
    before = snapshot("out")
    jobfs("export", job.id, "out", status=1).complains(f"'{clash}'", "exists")
    assert snapshot("out") == before and os.stat("out").st_mtime == 1
    assert os.listdir("elsewhere") == []


def test_a_destination_that_is_taken_or_out_of_reach(jobfs):
    job = jobfs.run("touch a")
    write("file", "mine")
    write("file.zip", "mine")
    os.symlink("elsewhere", "link.tar")
    for dest in ["file", "file.zip", "link.tar", "absent/out", "absent/out.tar"]:
        jobfs("export", job.id, dest, status=1).complains(dest)
    assert read("file") == read("file.zip") == b"mine" and not os.path.exists("elsewhere")


def two_files():
    write("a/small", "small")
    write("b", noise(8 * MIB))


@pytest.mark.parametrize("dest", EVERY)
def test_a_failed_write_leaves_nothing(jobfs, dest):
    job = jobfs.run(python(two_files))
    os.mkdir("to")
    limited = f"ulimit -f 1024; jobfs export {job.id} to/{dest}"
    jobfs.host(limited, status=1).complains(dest, "too large")
    assert os.listdir("to") == []


@pytest.mark.parametrize("dest", ["out", "out.tar.zst", "out.zip"])
def test_damage_is_named_and_leaves_nothing(jobfs, dest):
    job = jobfs.run(python(two_files))
    jobfs("stop")
    sample = noise(8 * MIB)[4 * MIB:][:16]
    [pack] = [pack for pack in (jobfs.store / "packs").glob("*.db") if sample in read(pack)]
    write(pack, read(pack).replace(sample, bytes(16)))
    os.mkdir("to")
    jobfs("export", job.id, f"to/{dest}", status=1).complains("'b'")
    assert os.listdir("to") == []


def make_many_zeros():
    os.truncate(write("zeros"), 128 * MIB)
    for number in range(5000):
        os.link("zeros", str(number))


@pytest.fixture
def endless_export(jobfs):
    """A zip has to compress every zero under every name, which for these takes an hour."""
    job = jobfs.run(python(make_many_zeros))
    os.mkdir("to")
    client = Process(["jobfs", "export", job.id, "to/out.zip"], env=jobfs.env)
    wait_until(lambda: os.listdir("to"), "the export has begun")
    return client


def test_ctrl_c_leaves_nothing_and_ends_the_work(jobfs, endless_export):
    assert endless_export.signal(signal.SIGINT).wait(-signal.SIGINT).err == ""
    assert os.listdir("to") == []
    threads = Path(f"/proc/{jobfs.pid}/task")
    wait_until(lambda: "client" not in host(f"cat {threads}/*/comm", status=None).out,
               "the daemon has dropped the export")


def test_a_killed_export_has_no_name(endless_export):
    endless_export.signal(signal.SIGKILL).wait(-signal.SIGKILL)
    assert [name.startswith(".jobfs-partial-") for name in os.listdir("to")] == [True]


def test_an_export_does_not_keep_the_daemon_from_stopping(jobfs, endless_export):
    jobfs("stop")
    endless_export.wait(1).complains("daemon")
    assert os.listdir("to") == []


def test_an_incomplete_file_is_exported_with_a_warning(jobfs):
    job = jobfs.start("echo x > whole; exec 3> cut; echo part >&3; echo ready; read")
    job.expect("ready")
    jobfs("stop")
    jobfs("export", job.id, "out").complains("'cut'", "incomplete")
    assert read("out/cut") == b"part\n"
    assert jobfs("export", job.id, "out.zip", "--include", "whole").err == ""


def test_a_running_job(jobfs):
    job = jobfs.start("echo early > a; echo ready; read; echo late > b").expect("ready")
    out = export(jobfs, job, "out")
    job.send().wait()
    assert os.listdir(out) == ["a"] and read(out / "a") == b"early\n"


@pytest.mark.root_only
def test_the_files_are_written_with_the_callers_rights(jobfs):
    jobfs.configure("control: {group: jobfs-control}\n")
    job = jobfs.run("touch a")
    member = jobfs.other(user="jobfs-member")
    for dest in ["out", "out.tar"]:
        member("export", job.id, dest, status=1).complains("Permission denied")
        own = Path(member.env["HOME"], dest)
        member("export", job.id, own)
        assert own.owner() == "jobfs-member"


def test_a_link_is_not_exported_to_where_an_older_one_would_lead_it_out(jobfs, tmp):
    write(tmp / "outside/key", "secret")
    (tmp / "out").mkdir()
    (tmp / "out/cfg").symlink_to(tmp / "outside")
    job = jobfs.run("echo a > a; ln -s cfg/key link")
    jobfs("export", job.id, "out", status=1).complains("link", "nothing was exported")
    assert os.listdir("out") == ["cfg"]
