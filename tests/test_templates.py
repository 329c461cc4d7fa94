"""Templates: a root file system from a directory or a tarball, with a policy and inputs."""

import gzip
import io
import os
import re
import shutil
import signal
import tarfile

import pytest

from harness import MIB, host, machine, noise, read, snapshot, wait_until, write

BUSYBOX = "/bin/busybox"


def make_image(top):
    """With a merged /usr, and no passwd file."""
    os.makedirs(top / "usr/bin")
    shutil.copy(BUSYBOX, top / "usr/bin")
    for library in re.findall(r"/\S+", host(["ldd", BUSYBOX], status=None).out):
        write(top / "usr" / library.removeprefix("/usr")[1:], read(library), mode=0o755)
    for name in os.listdir(top / "usr"):
        os.symlink(f"usr/{name}", top / name)
    os.symlink("/usr/bin/busybox", top / "usr/bin/sh")
    write(top / "etc/os-release", "image\n")
    write(top / "opt/app/data", "data\n")
    return top


def entry(name, kind=tarfile.REGTYPE, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, kind, linkname=str(target))


@pytest.fixture
def image(tmp):
    return make_image(tmp / "image")


@pytest.fixture
def pack(jobfs, tmp, image):
    """Writes the tarball of template `t`: the image, and then these entries."""
    jobfs.configure(f"templates: {{t: {{rootfs: {tmp}/image.tar}}}}\n")

    def pack(*entries, format=tarfile.PAX_FORMAT):
        with tarfile.open("image.tar", "w", format=format) as tar:
            tar.add(image, ".")
            for info, content in entries:
                tar.addfile(info, io.BytesIO(content))
    return pack


@pytest.fixture(params=["directory", "tarball"])
def either(request, jobfs, image, pack):
    """Makes template `t` of the image as it is by then."""
    if request.param == "tarball":
        return pack
    return lambda: jobfs.configure(f"templates: {{t: {{rootfs: {image}}}}}\n")


def sh(script):
    return ["sh", "-ec", script]


def cached(jobfs):
    """The ids of the images that tarballs became, once what was deleted is committed."""
    jobfs("du")
    return jobfs.sql("SELECT id FROM image WHERE source NOT NULL ORDER BY id")


def test_a_job_sees_the_templates_root_and_nothing_of_the_hosts(jobfs, either):
    either()
    job = jobfs.run(sh("cat /etc/os-release /opt/app/data; whoami; ls /usr/bin; echo x > kept;"
                       "echo x > /tmp/x; ! touch /opt/app/data; ! touch /etc/new; ! touch /new;"
                       "! ls /etc/debian_version; ! ls /var/lib"), template="t")
    assert job.out.split() == ["image", "data", "sandbox", "busybox", "sh"]
    assert job.err.count("Read-only") == 3 and job.err.count("No such file") == 2
    assert read(job.files / "kept") == b"x\n"


def test_links_in_a_root_never_lead_to_the_host(jobfs, tmp, image, either):
    write("host/secret", "secret")
    os.symlink(tmp / "host", image / "absolute")
    os.symlink("../" * 20 + str(tmp / "host"), image / "opt/climbing")
    os.symlink(tmp / "host/secret", image / "etc/passwd")
    os.symlink(tmp / "host", image / "artifacts")
    either()
    job = jobfs.run(sh("! cat /absolute/secret /opt/climbing/secret /etc/passwd secret"),
                    template="t")
    assert "secret" not in job.out
    for path in ["/absolute", "/opt/climbing", "/absolute/secret", tmp / "host"]:
        policy = write("p.yaml", f"version: 1\nfilesystem_policy: {{read_only: [/usr, {path}]}}")
        jobfs.refuses(path, "No such file", template="t", policy=policy)
    assert os.listdir("host") == ["secret"] and read("host/secret") == b"secret"


def test_a_policy_chooses_among_the_templates_paths(jobfs, either):
    either()
    narrow = write("narrow.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr]}")
    job = jobfs.run(sh("cat /etc/os-release; ! ls /opt"), template="t", policy=narrow)
    assert job.out == "image\n"
    silent = write("silent.yaml", "version: 1\nprocess: {run_as_user: 1234}")
    job = jobfs.run(sh("id -u; cat /opt/app/data"), template="t", policy=silent)
    assert job.out == "1234\ndata\n"


def test_grants_and_scratch_get_a_place_that_the_root_lacks(jobfs, tmp, image, either):
    write(image / "usr/share/kept", "kept\n")
    either()
    before = snapshot(image)
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_write: [/opt/app/cache/a]}")
    write("p/file", "copied\n")
    job = jobfs.run(sh("cat /opt/app/data /opt/app/cache/a/file /app/file /usr/share/kept;"
                       "test -f /usr/share/common-licenses/GPL-2"),
                    template="t", policy=policy, copy=["p:/opt/app/cache/a", "p:/app"],
                    ro="/usr/share/common-licenses")
    assert job.out == "data\ncopied\ncopied\nkept\n" and snapshot(image) == before


def test_a_template_brings_its_policy_and_inputs(jobfs, tmp):
    write("data/rows", "rows", mode=0o600)
    write(jobfs.store / "t.yaml", "version: 1\nprocess: {run_as_user: 1234}")
    jobfs.configure(f"templates:\n  t: {{policy: t.yaml, inputs: [{tmp}/data, {tmp}/data/rows:r]}}")
    write("mine", "mine")
    job = jobfs.run("id -u; cd /inputs; cat data/rows r mine; ! touch data/rows",
                    template="t", input="mine")
    assert job.out == "1234\nrowsrowsmine" and "Read-only" in job.err
    assert jobfs.run("ls /inputs").out == ""
    jobfs.refuses("/inputs/r", template="t", input="mine:r")
    jobfs.refuses("'other'", "t under", template="other")


@pytest.mark.root_only
def test_a_member_gets_what_the_operator_chose_and_no_more(jobfs, tmp, image):
    write("private/rows", "rows", mode=0o600)
    os.chmod("private", 0o700)
    write(image / "root/open", "hidden")
    os.chmod(image / "root", 0o700)
    jobfs("status")
    jobfs("stop")
    jobfs.configure("control: {group: jobfs-control}\n"
                    f"templates: {{t: {{rootfs: {image}, inputs: [{tmp}/private/rows]}}}}")
    jobfs("status")
    member = jobfs.other(user="jobfs-member")
    assert member.run(sh("cat /inputs/rows; ! cat /root/open"), template="t").out == "rows"
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr, /root/open]}")
    member.refuses("/root/open", "Permission denied", template="t", policy=policy)
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_write: [/root/new]}")
    member.refuses("/root/new", template="t", policy=policy)


def test_a_root_that_cannot_be_used(jobfs, tmp):
    os.mkfifo("fifo")
    cases = {"gone": "No such file", "fifo": "neither a directory nor", "store": "of the store"}
    jobfs.configure("templates:\n" + "".join(f"  {it}: {{rootfs: {tmp / it}}}\n" for it in cases))
    for name, reason in cases.items():
        jobfs.refuses(tmp / name, reason, template=name)


@pytest.mark.parametrize("program", ["gzip -1", "bzip2 -1", "xz -0", "zstd -1"])
def test_a_compressed_tarball(jobfs, pack, program):
    pack()
    host(f"{program} < image.tar > packed; mv packed image.tar")
    assert jobfs.run(sh("cat /etc/os-release"), template="t").out == "image\n"


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_what_a_tarball_keeps_and_what_it_loses(jobfs, pack, format):
    names = ["e\u0301", "\u00e9", "\udcff", "n" * 255]
    pack(entry("/x/absolute", content=b"1", mtime=1234567890, mode=0o600, uid=12345),
         entry("x/setuid", content=b"2", mode=0o6700), link("x/hard", "x/setuid", tarfile.LNKTYPE),
         entry("x/shut", tarfile.DIRTYPE, mode=0), entry("x/shut/twice", content=b"old"),
         entry("x/shut/twice", content=b"3", mode=0o666), entry("x/fifo", tarfile.FIFOTYPE),
         entry("x/null", tarfile.CHRTYPE, devmajor=1, devminor=3),
         *(entry(f"names/{name}") for name in names), format=format)
    job = jobfs.run(sh("cd /x; cat absolute hard shut/twice; stat -c %Y absolute"), template="t")
    assert job.out == "1231234567890\n"
    listed = jobfs.run(sh("cd /x; find * | xargs stat -c '%n %A'"), template="t").out
    assert dict(map(str.split, listed.splitlines())) == {
        "absolute": "-rw-r--r--", "setuid": "-rwxr-xr-x", "hard": "-rwxr-xr-x",
        "shut": "drwxr-xr-x", "shut/twice": "-rw-r--r--"}
    job = jobfs.run(sh('printf "%s\\n" /names/*'), template="t")
    assert sorted(os.fsdecode(job.stdout).split()) == sorted(f"/names/{name}" for name in names)


def test_a_hostile_tarball_touches_nothing_outside_and_leaves_nothing(jobfs, tmp, pack):
    victim = write(tmp / "outside/victim", "intact")
    hard = tarfile.LNKTYPE
    for reason, *entries in [
        ("'..'", entry("../../../outside/victim")),
        ("'..'", entry("opt/../../../../outside/new")),
        ("'..'", link("a", "../../../outside/victim", hard)),
        ("through the link", link("a", victim.parent), entry("a/victim")),
        ("through the link", link("a", "../../../outside"), entry("a/new/", tarfile.DIRTYPE)),
        ("through the link", link("a", victim.parent), link("b", "a/victim", hard)),
        ("no earlier entry", link("a", victim, hard)),
        ("replace a directory", link("opt", victim.parent)),
        ("replace a directory", link(".", victim.parent)),
        ("deeper than 256", entry("d/" * 257 + "a")),
        ("longer than 4000", entry(("d" * 250 + "/") * 16 + "a")),
        ("File name too long", entry("n" * 256)),
    ]:
        pack(*entries)
        jobfs.refuses("template 't'", "image.tar", reason, template="t")
        assert cached(jobfs) == []
    pack(link("a", victim), entry("a", content=b"own"),
         link("b", victim), link("c", "b", hard), entry("c", content=b"own"))
    assert jobfs.run(sh("cat /a /c"), template="t").out == "ownown"
    assert os.listdir("outside") == ["victim"]
    assert read(victim) == b"intact" and victim.stat().st_nlink == 1


def test_a_file_that_is_no_root_file_system(jobfs, pack):
    pack()
    whole = read("image.tar")
    giant, _ = entry("zeros", size=1 << 40)
    device, _ = entry("null", tarfile.CHRTYPE)
    layers, _ = entry("oci-layout")
    for content, reason in [
        (b"", "not a tar file"), (bytes(10240), "empty"), (noise(MIB), "not a tar file"),
        (whole[:len(whole) // 2], "runcated"), (gzip.compress(whole, 1)[:100000], "runcated"),
        (layers.tobuf() + bytes(1024), "docker export"),
        (gzip.compress(giant.tobuf() + bytes(MIB)), "the limit for one of its size"),
        (gzip.compress(device.tobuf() * 1000) * 200, "the limit for one of its size"),
    ]:
        write("image.tar", content)
        jobfs.refuses(reason, template="t")
        assert cached(jobfs) == []


@pytest.mark.root_only
def test_a_tarball_that_the_stores_disk_has_no_room_for(jobfs, tmp, pack, tmpfs):
    pack(entry("large", content=noise(40 * MIB)))
    small = jobfs.other(store=tmpfs("40M") / "store")
    small.configure(read(jobfs.store / "config.yaml"))
    small.refuses("template 't'", "disk", template="t")
    assert cached(small) == []


def test_jobs_that_start_together_share_one_unpacking(jobfs, pack):
    pack(*(entry(f"many/{number}") for number in range(1000)))
    jobfs("status")
    jobs = [jobfs.start(sh("ls /many | wc -l; stat -c %i /many"), template="t") for _ in range(6)]
    [out] = {job.wait().out for job in jobs}
    jobfs("stop")
    assert out.startswith("1000\n")
    [image] = cached(jobfs)
    assert jobfs.run(sh("ls /many | wc -l"), template="t").out == "1000\n"
    assert cached(jobfs) == [image] and jobfs("image", "ls", "--json").json["images"] == []


def test_a_new_tarball_is_for_new_jobs_and_the_old_root_goes_when_it_is_unused(jobfs, pack):
    pack(entry("v/n", content=b"1"))
    old = jobfs.start(sh("echo ready; read x; cat /v/n"), template="t").expect("ready")
    for version in "23":
        pack(entry("v/n", content=version.encode()))
        assert jobfs.run(sh("cat /v/n"), template="t").out == version
    [_, newest] = cached(jobfs)
    jobfs("gc")
    assert len(cached(jobfs)) == 2
    assert old.send().wait().out == "1"
    jobfs("gc")
    assert cached(jobfs) == [newest]
    jobfs("stop")
    jobfs.configure("")
    jobfs("gc")
    assert cached(jobfs) == []


def unpackers():
    return [pid for pid, name in machine.descendants().items() if name == "jobfs-unpacker"]


def start_unpacking(jobfs, pack):
    """Starts a job, and stops its unpacker when the store holds a part of the tarball."""
    pack(entry("large", content=noise(6 * MIB)), entry("last"))
    tar = read("image.tar")
    last = tar.index(b"last\0\0\0\0", 6 * MIB)
    write("image.tar", tar[:last] + tar[last:last + 512] * 50000 + bytes(1024))
    jobfs("status")
    job = jobfs.start(sh("true"), template="t")
    wait_until(lambda: jobfs("status", "--json").json["store_bytes"] > 4 * MIB, "some is stored")
    for pid in unpackers():
        os.kill(pid, signal.SIGSTOP)
    return job


def test_a_cancel_does_not_wait_for_the_unpacker(jobfs, pack):
    first = start_unpacking(jobfs, pack)
    second = jobfs.start(sh("true"), template="t")
    wait_until(lambda: second.id in jobfs.job_ids, "a second job waits for the first")
    for job in [second, first]:
        jobfs("cancel", job.id)
        assert job.wait(status=None).ending == ("interrupted", "cancelled")
    assert not unpackers() and cached(jobfs) == []


def test_a_crash_while_unpacking_leaves_no_half_root(jobfs, pack):
    job = start_unpacking(jobfs, pack)
    jobfs.crash()
    job.wait(status=None)
    assert cached(jobfs) == []
    assert jobfs.run(sh("ls /last; wc -c < /large"), template="t").out == f"/last\n{6 * MIB}\n"


def test_the_directory_of_unpacked_tarballs_is_deleted(jobfs, tmp):
    write(tmp / "outside/kept")
    write(jobfs.store / "rootfs-cache/root/bin/sh")
    os.symlink(tmp / "outside", jobfs.store / "rootfs-cache/root/link")
    jobfs("status")
    assert not (jobfs.store / "rootfs-cache").exists() and os.listdir("outside") == ["kept"]
