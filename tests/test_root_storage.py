"""How the store keeps roots and images: quotas, history, removal, damage and the bucket."""

import json
import os
import re

import pytest

from harness import KIB, MIB, SANITIZED, noise, read, sha256, wait_until, write
from harness.bucket import sync
from harness.images import directory, file, import_busybox, sh


def assert_store_is_empty(jobfs):
    jobfs("gc")
    tables = "volume", "layer", "checkpoint", "inode", "chunk", "image", "image_layer"
    counts = jobfs.sql(" union all ".join(f"select count(*) from {name}" for name in tables))
    assert dict(zip(tables, counts)) == dict.fromkeys(tables, "0")


def write_inputs(count, size):
    for number in range(count):
        write(f"in/{number}", noise(size, number))
    return "in"


@pytest.mark.kernel
@pytest.mark.parametrize("fill", ["cat /dev/zero > /full", "seq 10001 | xargs touch"])
def test_files_can_be_deleted_from_a_full_root(jobfs, fill):
    image = import_busybox(jobfs, directory("data"), file("data/old", "old"),
                           file("data/changed", "old"))
    job = jobfs.create(image=image, root_bytes="1M")
    job.exec(sh("echo new > /data/changed; mkdir /many"))
    assert "quota" in job.exec(sh(f"cd /many; {fill}"), status=(1, 123)).err
    assert job.exec(sh("rm /data/old /data/changed; ls /data")).out == ""
    job.exec(sh("rm -f /full /many/1; echo x > /data/new"))


def test_a_root_that_is_too_large_for_a_fork_is_refused(jobfs):
    job = jobfs.run(sh("head -c 2000000 /dev/zero > /large"), image=import_busybox(jobfs))
    jobfs.refuses("root_bytes", root_bytes="1M", **{"from": job.id})


def test_a_checkpoint_copies_no_row_of_the_root_and_a_commit_neither(jobfs):
    def count_rows():
        return jobfs.sql("select count(*) from inode i join volume v on v.id = i.volume "
                         "where kind >= 4 and mode & 0x8000")

    job = jobfs.create(image=import_busybox(jobfs))
    job.exec(sh("mkdir /many; cd /many; seq 100 | xargs touch"))
    before = count_rows()
    for number in range(3):
        job.exec(["true"])
        jobfs("commit", job.id, f"saved{number}")
    assert count_rows() == before


@pytest.mark.kernel
def test_a_file_that_is_open_and_deleted_is_no_part_of_a_checkpoint(jobfs):
    job = jobfs.create(image=import_busybox(jobfs), workdir="/artifacts")
    job.exec(sh("""
        seq 20000 | tee /deleted > deleted; echo kept > /kept
        exec 3< /deleted 4< deleted; rm /deleted deleted
        sleep 100 > /dev/null 2>&1 &
    """))
    assert jobfs.sql("select bytes, exact from volume where kind in (3, 5) order by id")[-2:] == [
        "0|1", "5|1"]
    fork = jobfs.run(["cat", "/kept"], root_bytes="64K", max_bytes="64K", **{"from": job.id})
    assert fork.out == "kept\n"


def test_a_checkpoint_has_the_root_and_the_artifacts_as_of_one_moment(jobfs):
    job = jobfs.create(image=import_busybox(jobfs), workdir="/artifacts")
    job.exec(sh("""
        mkdir /first
        for n in $(seq 3000); do true > /first/$n; true > $n; done > /dev/null 2>&1 &
    """))
    for _ in range(5):
        job.exec(["true"])
    job.cancel()
    for number in range(2, 7):
        counter = jobfs.run(sh("ls /first | wc -l; ls /artifacts | wc -l"),
                            **{"from": f"{job.id}@{number}"})
        in_root, in_artifacts = map(int, counter.out.split())
        assert in_root - in_artifacts in (0, 1)
    assert in_root > 0


def test_what_a_root_replaces_counts_against_the_history(jobfs):
    jobfs.configure("limits: {history_bytes: 250KiB}")
    job = jobfs.create(image=import_busybox(jobfs), input=write_inputs(5, 100 * KIB))
    for number in range(5):
        job.exec(["cp", f"/inputs/in/{number}", "/data"])
    dropped = [it["data"]["number"] for it in job.events if it["type"] == "checkpoint.dropped"]
    assert dropped == [1, 2]
    jobfs("gc")
    assert jobfs.sql(f"select count(*) from list where size = {100 * KIB}") == ["3"]
    fork = jobfs.run(["cat", "/data"], **{"from": f"{job.id}@3"})
    assert fork.stdout == noise(100 * KIB, 2)


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_removing_jobs_and_images_in_any_order_leaves_nothing(jobfs, order):
    first = jobfs.create(image=import_busybox(jobfs))
    first.exec(sh("echo one > /a"))
    first.exec(sh("echo two > /a; rm /etc/os-release"))
    jobfs("commit", f"{first.id}@1", "saved")
    fork = jobfs.run(sh("echo three >> /a"), **{"from": first.finish().id})
    last = jobfs.run(sh("echo four >> /a"), image="saved")
    removals = [("image", "rm", "busybox"), ("rm", first.id), ("image", "rm", "saved")]
    for removal in removals[::order]:
        jobfs(*removal)
        jobfs("gc")
    for job, expected in (fork, "two\nthree\n"), (last, "one\nfour\n"):
        reader = jobfs.run(["cat", "/a"], **{"from": job.id})
        assert reader.out == expected
        jobfs("rm", job.id, reader.id)
    assert_store_is_empty(jobfs)


@pytest.mark.rootless_only
@pytest.mark.skipif(SANITIZED, reason="a sanitizer has its own allocator")
def test_an_idle_daemon_gives_back_the_memory_of_a_large_image(jobfs):
    def memory(field):
        return int(re.search(rf"{field}:\s+(\d+)", read(status).decode())[1])

    import_busybox(jobfs, *(file(f"{number // 1000}/{number}") for number in range(101_000)))
    status = f"/proc/{jobfs.pid}/status"
    wait_until(lambda: memory("RssAnon") < memory("VmHWM") / 2, "the memory is given back")


def test_verify_names_damage_in_roots_their_checkpoints_and_images(jobfs):
    image = import_busybox(jobfs, file("base", noise(MIB, 2)))
    job = jobfs.create(image=image, input=write_inputs(2, MIB))
    job.exec(sh("cp /inputs/in/0 /old"))
    job.exec(sh("rm /old; cp /inputs/in/1 /new"))
    jobfs("commit", job.finish().id, "saved")
    jobfs("verify")
    jobfs("stop")
    [pack] = (jobfs.store / "packs").iterdir()
    for seed in range(3):
        write(pack, read(pack).replace(noise(MIB, seed)[500_000:500_008], bytes(8)))
    found = jobfs("verify", "--json", status=1).json["damage"]
    assert sorted((it.get("job_id") or it["image"], it["path"]) for it in found) == [
        ("busybox", "base"), (job.id, "root-checkpoints/1/old"), (job.id, "root/new"),
        ("saved", "base"), ("saved", "new")]


def test_a_push_carries_no_root_and_no_root_or_layer_is_evicted(bucket):
    worker, other = bucket.host(cache_bytes="1K"), bucket.host()
    image = import_busybox(worker, file("base", noise(MIB, 3)))
    job = worker.create(image=image, input=write_inputs(3, MIB), artifacts_dir="/work")
    job.exec(sh("cp /inputs/in/0 /old; cp /old /base /inputs/in/1 .; ln -s /work/1 link"))
    job.exec(sh("rm /old; cp /inputs/in/2 /private"))
    job.finish()
    sync(worker, other)
    assert 3 * MIB < sum(bucket.objects("packs/").values()) < 4 * MIB
    assert worker("verify", "--json").json["remote_files"] == 1

    copy = other.job(job.id)
    assert copy.record["image"] == image and not (copy.dir / "root").exists()
    assert read(copy.files / "link") == noise(MIB, 1)

    bucket.kill()
    worker("stop")
    worker("commit", job.id, "saved", status=1).complains("bucket")
    assert worker.run(["cat", "/base"], image=image).stdout == noise(MIB, 3)
    assert read(job.dir / "root/private") == noise(MIB, 2)


def test_a_commit_fetches_the_artifacts_that_were_evicted(bucket):
    worker = bucket.host(cache_bytes="1K")
    job = worker.run(sh("cp /inputs/in/0 file"), image=import_busybox(worker),
                     input=write_inputs(1, MIB), artifacts_dir="/work")
    sync(worker)
    assert worker("verify", "--json").json["remote_files"] == 1
    worker("commit", job.id, "saved")
    sync(worker)
    bucket.kill()
    worker("stop")
    assert sha256(worker.run(["cat", "/work/file"], image="saved").stdout) == sha256(noise(MIB, 0))


@pytest.mark.root_only
@pytest.mark.parametrize("user, owners", [("app", "1234:1234 " * 3), ("root", "0:0 7:50 0:50 ")])
def test_a_fork_gives_its_user_the_artifacts_that_it_could_not_edit(jobfs, user, owners):
    job = jobfs.run(sh("touch a b c; chown 7:50 b; chown :50 c"), image=import_busybox(jobfs),
                    workdir="/artifacts")
    before = os.stat(job.files / "b")
    fork = jobfs.run(sh("echo x | tee a b c > /dev/null; stat -c %u:%g a b c"), user=user,
                     workdir="/artifacts", **{"from": job.id})
    assert fork.out.split() == owners.split()
    jobfs("stop")
    assert os.stat(job.files / "b").st_uid == before.st_uid


def test_a_manifest_and_links_may_name_the_artifacts_dir(jobfs):
    manifest = {"artifacts": [{"path": "/a/b/out", "title": "Out", "source_files": ["/a/b/link"]},
                              {"path": "/home/user/in", "title": "In"}]}
    job = jobfs.run(sh(f"echo in > in; ln -s /a/b/in link; echo out > out; "
                       f"echo '{json.dumps(manifest)}' > manifest.json"),
                    image=import_busybox(jobfs), artifacts_dir="/a/b")
    out = job.artifacts["out"]
    assert (out["title"], job.artifacts["in"]["title"]) == ("Out", None)
    assert out["provenance"]["input_file_hashes"] == {"/a/b/link": sha256(b"in\n")}
    assert read(job.files / "link") == read(job.dir / "checkpoints/1/link") == b"in\n"
