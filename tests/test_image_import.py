"""How an import applies layers to the store, and that a failed one leaves nothing."""

import gzip
import io
import json
import os
import random
import re
import signal
import stat
import tarfile

import pytest

from harness import MIB, Process, host, machine, noise, read, wait_until, write
from harness.images import (
    MTIME, busybox, directory, entry, file, hard_link, import_image, layout_of, opaque, sh, symlink,
    to_tar, whiteout,
)


def exported(jobfs, name="image"):
    """The entries of an image, by path, each with its content."""
    with tarfile.open(fileobj=io.BytesIO(jobfs("image", "export", name, "-").stdout)) as archive:
        def blob(descriptor):
            return archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))
        [manifest] = json.load(archive.extractfile("index.json"))["manifests"]
        [layer] = json.load(blob(manifest))["layers"]
        with tarfile.open(fileobj=blob(layer)) as tar:
            return {os.path.normpath(info.name):
                    (info, info.isreg() and tar.extractfile(info).read()) for info in tar}


def contents(jobfs):
    """What the regular files of the image hold."""
    return {path: content.decode() for path, (info, content) in exported(jobfs).items()
            if info.isreg()}


def test_a_whiteout_removes_only_what_lower_layers_made(jobfs):
    lower = [file(path, "old") for path in
             ["gone", "tree/a/b", "both/old", "both/sub/old", "shut/old", "shut/sub/old", "kept"]]
    upper = [
        whiteout("gone"), whiteout("tree"), whiteout("missing/too"), whiteout("kept/file"),
        file("own", "new"), whiteout("own"),
        file("both/sub/new", "new"), hard_link("both/link", "kept"), whiteout("both"),
        file("shut/before", "new"), directory("shut/sub"), opaque("shut"),
        file("shut/after", "new"),
    ]
    import_image(jobfs, lower, upper)
    assert sorted(exported(jobfs)) == [
        ".", "both", "both/link", "both/sub", "both/sub/new", "kept", "own", "shut", "shut/after",
        "shut/before", "shut/sub"]


def test_links_in_a_path_are_followed_inside_the_image(jobfs, tmp):
    victim = write(tmp / "outside/victim", "intact")
    import_image(jobfs, [
        directory("usr/lib"), symlink("lib", "usr/lib"), file("usr/lib/old"),
        symlink("absolute", victim.parent), symlink("usr/climbing", "../../../.."),
        symlink("last", victim),
    ], [
        file("lib/a", "a"), whiteout("lib/old"), file("absolute/victim", "b"),
        file("usr/climbing/top", "c"), file("last", "d"), hard_link("z", "lib/a"),
    ])
    assert contents(jobfs) == {"usr/lib/a": "a", str(victim)[1:]: "b", "top": "c", "last": "d"}
    assert exported(jobfs)["z"][0].linkname == "usr/lib/a"
    assert os.listdir(victim.parent) == ["victim"] and read(victim) == b"intact"


def test_a_directory_has_the_metadata_of_its_last_entry(jobfs):
    import_image(jobfs, [
        directory("a", 0o2770, gid=50, xattrs={"user.old": "1"}), file("a/own", gid=7),
        directory("a/sub", 0o700), directory("b", xattrs={"user.old": "1"}), file("a/gone"),
    ], [
        file("a/new/deep"), whiteout("a/gone"),
        directory("b", 0o1777, uid=5, mtime=5, xattrs={"user.new": "2"}),
    ])
    found = {path: (info.mode, info.uid, info.gid, info.mtime,
                    re.findall(r"SCHILY.xattr.(\S+)", " ".join(info.pax_headers)))
             for path, (info, _) in exported(jobfs).items()}
    assert found["a"] == (0o2770, 0, 50, MTIME, ["user.old"])
    assert found["a/own"] == (0o644, 0, 7, MTIME, [])
    assert found["a/sub"] == (0o700, 0, 0, MTIME, [])
    assert found["a/new"][:3] == (0o2755, 0, 50)
    assert found["b"] == (0o1777, 5, 0, 5, ["user.new"])


def test_an_owner_that_no_sandbox_has_becomes_nobody(jobfs):
    write("flat.tar", to_tar([file("a", mode=0o6755, uid=100000, gid=65535),
                              file("b", mode=0o6755, uid=3, gid=2**32 - 1)]))
    jobfs("image", "import", "-q", "flat.tar", "image").complains("became 65534", "in 2 of")
    found = exported(jobfs)
    assert [(found[path][0].mode, found[path][0].uid, found[path][0].gid) for path in "ab"] == [
        (0o2755, 65534, 65535), (0o4755, 3, 65534)]


def random_layers(seed):
    """Layers over so few names that their entries meet. Only directories, and links to them, have
    names that start with "d", so that no path leads through a file, which umoci 0.4 refuses."""
    rng = random.Random(seed)

    def folder():
        return "/".join(rng.choices(["d1", "d2", "d3"], k=rng.randint(1, 3)))

    def leaf():
        return f"{folder()}/{rng.choice('xy')}"

    def layer():
        for number in range(12):
            fields = {"uid": rng.randrange(3), "gid": rng.randrange(3), "mtime": number + 1}
            path = leaf()
            yield from rng.choice([
                [file(path, str(rng.random()), rng.choice([0o600, 0o4755]), **fields)],
                [file(path, "linked"), hard_link(f"link{rng.randrange(3)}", path)],
                [directory(rng.choice([folder(), path]), rng.choice([0o700, 0o3777]), **fields)],
                [symlink(folder(), rng.choice(["/e1", "../e2", "e3/e4", "/"]), **fields)],
                [entry(path, tarfile.FIFOTYPE, mode=0o640, **fields)],
                [whiteout(rng.choice([folder(), path]))],
                [opaque(folder())],
            ])
    return [list(layer()) for _ in range(4)]


def described(top):
    found = {}
    for path in top.rglob("*"):
        status = path.lstat()
        is_regular, is_link = stat.S_ISREG(status.st_mode), path.is_symlink()
        found[str(path.relative_to(top))] = (
            status.st_mode, status.st_uid, status.st_gid, is_regular and status.st_nlink,
            is_regular and read(path), is_link and os.readlink(path),
            status.st_mtime)
    return found


def assert_same_trees(found, expected, seed):
    """umoci leaves the time of unpacking on a directory that has no entry, on the parent of such a
    one, and on one that a whiteout of an ancestor thins out. Those times aren't compared."""
    assert found.keys() == expected.keys(), seed
    for path, fields in expected.items():
        count = -1 if stat.S_ISDIR(fields[0]) and fields[-1] > MTIME else None
        assert found[path][:count] == fields[:count], (seed, path)


@pytest.mark.root_only
def test_random_layers_give_the_tree_that_umoci_gives(jobfs, tmp):
    first, _, last = os.environ.get("JOBFS_TEST_SEEDS", "1-6").partition("-")
    for seed in range(int(first), int(last or first) + 1):
        layout_of(*random_layers(seed)).write_directory(f"given{seed}")
        jobfs("image", "import", f"given{seed}", "image")
        jobfs("image", "export", "image", f"{seed}.tar")
        host(f"umask 022; umoci raw unpack --image given{seed} expected{seed};"
             f"mkdir back{seed}; tar -C back{seed} -xf {seed}.tar;"
             f"umoci raw unpack --image back{seed}:$(umoci ls --layout back{seed}) found{seed}")
        assert_same_trees(described(tmp / f"found{seed}"), described(tmp / f"expected{seed}"), seed)


def assert_holds_only(jobfs, name):
    assert [image["name"] for image in jobfs("image", "ls", "--json").json["images"]] == [name]
    wait_until(lambda: jobfs("du", "--json").json["logical_bytes"] == len("kept"), "the rest goes")
    jobfs("gc")
    assert jobfs("du", "--json").json["stored_bytes"] < 2 * MIB  # Stopping would collect again.
    assert jobfs.stored_bytes() < 2 * MIB


def test_an_entry_that_cannot_be_applied_fails_the_import(jobfs):
    import_image(jobfs, [file("a", "kept")])
    for reason, *entries in [
        ("no earlier entry", hard_link("bad", "missing")),
        ("link a directory", directory("d"), hard_link("bad", "d")),
        ("more than 40 symbolic links", symlink("bad", "bad"), file("bad/a")),
        ("deeper than 256", symlink("bad", "d/" * 256), file("bad/a")),
        ("more than 1024 names", symlink("bad", "d/../" * 600), file("bad/bad/a")),
        ("more than 255 bytes", symlink("bad", "n" * 256), file("bad/a")),
        ("too many extended", file("bad", xattrs={f"user.{n}": "x" * 60000 for n in range(3)})),
    ]:
        layout_of([file("large", noise(2 * MIB))], entries, compression=None).write_archive("a.tar")
        jobfs("image", "import", "a.tar", "image", status=1).complains("'a.tar'", "at 'bad", reason)
    assert contents(jobfs) == {"a": "kept"}
    assert_holds_only(jobfs, "image")


def test_metadata_is_limited_with_what_is_replaced_and_what_is_only_implied(jobfs):
    def packed(*entries):
        return gzip.compress(b"".join(info.tobuf(tarfile.PAX_FORMAT) for info, _ in entries))
    # The filler leaves 1 MiB of the limit, which the three kinds below pass only together.
    attributes = {"user.a": "x" * 65018, "user.b": "x" * 65529}
    filler = packed(directory("d", xattrs=attributes)) * 8216
    write("a.tar.gz", filler + packed(
        *(symlink("link", "t" * 3500) for _ in range(100)),
        *(hard_link(f"hard{number}", "link") for number in range(700)),
        *(file(f"deep{number}/" + "d/" * 250 + "file") for number in range(4)),
    ) + gzip.compress(bytes(1024)))
    jobfs("image", "import", "a.tar.gz", "image", status=1).complains("at 'deep", "1 GiB of meta")


def test_a_configuration_that_would_take_much_memory_is_refused(jobfs):
    for reason, config in [
        ("more than 65536 values", {"Volumes": [{}] * 40000}),
        ("more than 32 deep", {"Volumes": json.loads("[" * 40 + "]" * 40)}),
        ("Cmd has more than 1024 strings", {"Cmd": [""] * 1025}),
    ]:
        layout_of([file("a")], **config).write_archive("a.tar")
        jobfs("image", "import", "a.tar", "image", status=1).complains(reason)


def test_commits_share_their_configuration_in_memory_after_a_restart(jobfs):
    def memory_after_restart():
        jobfs("stop")
        status = read(f"/proc/{jobfs('status', '--json').json['pid']}/status").decode()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024
    ports = {f"{port}/udp": {} for port in range(10000, 40000)}
    job = jobfs.run(sh("true"), image=import_image(jobfs, busybox(), ExposedPorts=ports))
    before = memory_after_restart()
    for number in range(10):
        jobfs("commit", job.id, f"commit{number}")
    assert memory_after_restart() < before + 40 * MIB  # Ten copies take 90 MiB.


def test_an_import_counts_against_the_stores_limit(jobfs):
    jobfs.configure("limits: {store_bytes: 32MiB}\n")
    import_image(jobfs, [file("a", "kept")])
    write("large.tar", to_tar([file("large", noise(40 * MIB))]))
    jobfs("image", "import", "large.tar", "large", status=1).complains("store_bytes")
    wait_until(lambda: jobfs("status", "--json").json["store_bytes"] < 16 * MIB, "there is room")
    assert_holds_only(jobfs, "image")


def start_half_an_import(jobfs):
    """Stops the unpacker when the store holds a large file, and 50,000 entries are to come."""
    large = to_tar([file("large", noise(6 * MIB))]).rstrip(b"\0")
    again = gzip.compress(file("again")[0].tobuf() * 1000) * 50
    write("long.tar.gz", gzip.compress(large, 0) + again + gzip.compress(bytes(1024)))
    client = Process(["jobfs", "image", "import", "long.tar.gz", "image"], env=jobfs.env)
    wait_until(lambda: jobfs("status", "--json").json["store_bytes"] > 4 * MIB, "some is stored")
    unpackers = machine.descendants(client.popen.pid)
    signal_all(unpackers, signal.SIGSTOP)
    return client, unpackers


def signal_all(pids, number):
    for pid in pids:
        os.kill(pid, number)


@pytest.mark.parametrize("ending", ["interrupt", "kill", "unpacker", "stop", "crash"])
def test_an_import_that_is_cut_off_leaves_nothing(jobfs, ending):
    import_image(jobfs, [file("a", "kept")])
    client, unpackers = start_half_an_import(jobfs)
    {
        "interrupt": lambda: client.signal(signal.SIGINT),
        "kill": lambda: client.signal(signal.SIGKILL),
        "unpacker": lambda: os.kill(min(unpackers), signal.SIGKILL),
        "stop": lambda: jobfs("stop"),
        "crash": jobfs.crash,
    }[ending]()
    client.popen.wait()
    wait_until(lambda: not unpackers.keys() & machine.descendants(), "the unpacker has ended")
    if client.wait(status=(1, -signal.SIGINT, -signal.SIGKILL)).status == 1:
        client.complains("can't import 'long.tar.gz'")
    assert contents(jobfs) == {"a": "kept"}
    assert_holds_only(jobfs, "image")


def test_an_import_holds_up_no_job_and_no_other_import(jobfs):
    client, unpackers = start_half_an_import(jobfs)
    assert jobfs.run(sh("echo ran"), image=import_image(jobfs, busybox())).out == "ran\n"
    jobfs("gc")
    signal_all(unpackers, signal.SIGCONT)
    client.wait()
    assert exported(jobfs)["large"][1] == noise(6 * MIB)
