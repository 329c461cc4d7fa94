"""How long images last, and what rm, du, gc and backup do with them and with jobs' roots."""

import errno
import re

import pytest

from harness import MIB, host, noise, read, sha256, write
from harness.faults import Fault, FaultyDaemon
from harness.images import file, import_busybox, import_image, sh

DATA = noise(2 * MIB)


def rows(jobfs):
    """How many images, layers of images, and chunks the store has after a collection."""
    jobfs("gc")
    return [int(count) for count in jobfs.sql(
        "select count(*) from image; select count(*) from volume where kind = 6 and not dead;"
        "select count(*) from chunk")]


def test_an_image_outlives_its_name_until_its_last_job_goes(jobfs):
    job = jobfs.create(image=import_busybox(jobfs, file("data", DATA)))
    jobfs("image", "rm", "busybox")
    jobfs("gc")
    assert job.exec(sh("echo mine > /mine; sha256sum /data")).out.split()[0] == sha256(DATA)
    job.finish()
    jobfs("stop")
    assert rows(jobfs)[:2] == [1, 1]
    fork = jobfs.run(sh("cat /mine; wc -c < /data"), **{"from": job.id})
    assert fork.out == f"mine\n{len(DATA)}\n"
    jobfs("rm", job.id, fork.id)
    assert rows(jobfs) == [0, 0, 0]
    assert jobfs.sql("select count(*) from inode") == ["0"]


def test_a_layer_lasts_while_any_image_has_it(jobfs):
    job = jobfs.run(sh("echo new > /new"), image=import_busybox(jobfs))
    jobfs("commit", job.id, "child")
    jobfs("commit", job.id, "child")
    jobfs("rm", job.id)
    jobfs("image", "rm", "busybox")
    jobfs.crash()
    assert rows(jobfs)[:2] == [1, 2]
    user = jobfs.run(sh("cat /new"), image="child")
    assert user.out == "new\n" and jobfs("verify", "--json").json["ok"]
    jobfs("rm", user.id)
    jobfs("image", "rm", "child:latest")
    assert rows(jobfs) == [0, 0, 0]


def test_du_has_a_line_for_each_image_and_counts_a_root_with_its_job(jobfs):
    import_image(jobfs, [file("data", DATA)], name="registry.example/data:1", tenant="acme")
    job = jobfs.run(sh("head -c 5000 /dev/zero > /zeros"), image=import_busybox(jobfs))
    jobfs("image", "rm", "busybox")
    report = jobfs("du", "--json").json
    assert report["images"][0] == dict(image="registry.example/data:1", image_id=1, tenant="acme",
                                       logical_bytes=len(DATA), files=1)
    assert report["images"][1]["image"] is None
    assert report["jobs"] == [dict(job_id=job.id, logical_bytes=5000, files=0, history_bytes=0)]
    assert report["logical_bytes"] == sum(
        each["logical_bytes"] for each in report["images"] + report["jobs"])
    assert re.search(r"2 MiB +1 +- +image registry.example/data:1 of acme\n.* unnamed image 2\n",
                     jobfs("du").out)


def test_verify_names_the_image_and_the_path_of_a_damaged_file(jobfs):
    job = jobfs.run(sh("true"), image=import_busybox(jobfs, file("a\x1bb", DATA)))
    jobfs("commit", job.id, "saved")
    jobfs("image", "rm", "busybox")
    import_image(jobfs, [file("etc/data", DATA)], name="data:1", tenant="acme")
    jobfs("stop")
    for pack in (jobfs.store / "packs").iterdir():
        write(pack, read(pack).replace(DATA[500_000:500_008], bytes(8)))
    lines = jobfs("verify", status=1).out.splitlines()
    assert [line.split(": ")[:2] for line in lines[:-1]] == [
        ["unnamed image 1", "/a\\x1bb"], ["image saved", "/a\\x1bb"],
        ["image data:1 of acme", "/etc/data"]]


def test_a_backup_has_images_and_what_a_running_job_wrote_to_its_root(jobfs, tmp):
    image = import_busybox(jobfs)
    jobfs("image", "share", image)
    job = jobfs.start(sh("exec 3> /open; echo written >&3; echo ready; read line"), image=image)
    job.expect("ready")
    jobfs("backup", "copy")
    job.send().wait()
    copy = jobfs.other(store=tmp / "copy")
    assert copy("image", "ls", "--json").json == jobfs("image", "ls", "--json").json
    assert copy.run(sh("cat /open"), **{"from": job.id}).out == "written\n"


@pytest.mark.root_only
def test_an_image_can_be_removed_from_a_full_disk(jobfs, tmpfs):
    disk = tmpfs("128M")
    small = jobfs.other(store=disk / "store")
    import_image(small, [file("data", noise(24 * MIB))], name="large")
    host(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=64K"], status=1)
    small("image", "rm", "large")
    assert small("gc", "--json").json["freed_bytes"] > 20 * MIB
    assert rows(small) == [0, 0, 0]


def test_a_commit_that_fails_leaves_the_name_as_it_was(jobfs):
    image = import_busybox(jobfs)
    jobfs("image", "share", image)
    job = jobfs.run(sh("touch /new"), image=image)
    before = jobfs("image", "ls", "--json").json
    failures = 0
    for at in range(1, 20):
        jobfs("stop")
        daemon = FaultyDaemon(jobfs, Fault("sync", at, errno.EIO, lasts=True))
        was_sound = not daemon.triggered
        if was_sound and jobfs("commit", job.id, image, status=(0, 1)).status == 0:
            break
        failures += was_sound
        daemon.clear_fault()
        assert jobfs("image", "ls", "--json").json == before
        jobfs("stop")
        assert jobfs("image", "ls", "--json").json == before and rows(jobfs)[:2] == [1, 1]
    assert failures > 0
