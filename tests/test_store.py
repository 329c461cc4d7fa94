"""The store: content kept once, a format that is checked, and files that others may read."""

import pytest

from harness import MIB, host, noise, python, read, sha256, snapshot, write


def write_copies(names, size):
    for name in names:
        write(name, noise(size))


def test_identical_files_of_one_job_are_stored_once(jobfs):
    job = jobfs.run(python(write_copies, list("abcdef"), 8 * MIB))
    assert 8 * MIB < jobfs.stored_bytes() < 10 * MIB
    assert snapshot(job.files) == dict.fromkeys("abcdef", sha256(noise(8 * MIB)))


@pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "at once"])
def test_identical_files_of_several_jobs_are_stored_once(jobfs, at_once):
    start = jobfs.start if at_once else jobfs.run
    jobs = [start(python(write_copies, ["data"], 8 * MIB)) for _ in range(5)]
    if at_once:
        for job in jobs:
            job.wait()
    assert 8 * MIB < jobfs.stored_bytes() < 12 * MIB
    assert {sha256(read(job.files / "data")) for job in jobs} == {sha256(noise(8 * MIB))}


def test_content_is_shared_across_a_restart_and_after_an_insertion(jobfs):
    def write_shifted():
        write("data", b"!" + noise(16 * MIB))

    jobfs.run(python(write_copies, ["data"], 16 * MIB))
    before = jobfs.stored_bytes()
    job = jobfs.run(write_shifted)
    assert jobfs.stored_bytes() - before < 2 * MIB
    assert sha256(read(job.files / "data")) == sha256(b"!" + noise(16 * MIB))


def test_text_is_compressed(jobfs):
    lines = "seq -f 'row %.0f of a table that says the same again and again' 400000"
    job = jobfs.run(f"{lines} > table.txt")
    expected = host(lines).stdout
    assert jobfs.stored_bytes() < len(expected) / 5
    assert sha256(read(job.files / "table.txt")) == sha256(expected)


def test_a_newer_format_is_refused_untouched(jobfs):
    jobfs.run(python(write_copies, ["data"], MIB))
    jobfs("stop")
    [version] = jobfs.sql("pragma user_version")
    jobfs.sql(f"pragma user_version = {int(version) + 1}")
    before = snapshot(jobfs.store)
    jobfs.refuses("newer")
    jobfs("ls", status=1).complains("newer")
    jobfs("doctor", status=1)
    assert snapshot(jobfs.store) == before


def test_the_views_answer_while_a_job_runs(jobfs):
    done = jobfs.run("printf abc > a.txt", id="done")
    running = jobfs.start("echo ready; read", id="running").expect("ready")
    assert jobfs.sql("select artifact_id, filename, size_bytes, sha256 from artifacts") == [
        f"{done.artifacts['a.txt']['artifact_id']}|a.txt|3|{sha256(b'abc')}"]
    assert jobfs.sql("select status, exit_code, end_reason from jobs where job_id = 'done'") == [
        "success|0|exited"]
    running.send().wait()
    assert jobfs.sql("select job_id from jobs order by 1") == ["done", "running"]


def test_the_views_have_the_fields_of_the_records(jobfs):
    job = jobfs.run("printf abc > a.txt")
    for view, record in [("jobs", job.record), ("artifacts", job.artifacts["a.txt"])]:
        columns = jobfs.sql(f"select name from pragma_table_info('{view}')")
        assert set(record) - {"host_path"} <= set(columns)


def test_a_reader_in_a_transaction_does_not_stall_a_job(jobfs):
    jobfs.run("touch a")
    jobfs.host(f"""
        coproc sqlite3 {jobfs.store}/jobs.db
        echo 'begin; select count(*) from artifacts;' >&"${{COPROC[1]}}"
        read -r <&"${{COPROC[0]}}"
        jobfs run --id beside -- sh -c 'echo kept > b; sync b'
    """)
    assert jobfs("cat", "beside", "b").out == "kept\n"


def test_the_store_is_valid_sqlite_files_and_little_else(jobfs):
    jobfs.run(python(write_copies, ["data"], 4 * MIB))
    jobfs("stop")
    assert {path.name for path in jobfs.store.iterdir()} <= {
        "jobs.db", "packs", "daemon.log", "reserve", "instance", "empty"}
    packs = list((jobfs.store / "packs").iterdir())
    assert packs
    for database in [jobfs.store / "jobs.db", *packs]:
        assert host(["sqlite3", database, "pragma integrity_check"]).out == "ok\n"


def test_a_damaged_pack_gives_an_error_and_never_other_bytes(jobfs):
    job = jobfs.run(python(write_copies, ["data"], 4 * MIB))
    jobfs("stop")
    pack = max((jobfs.store / "packs").iterdir(), key=lambda path: path.stat().st_size)
    content = bytearray(read(pack))
    content[len(content) // 2 + 30001] ^= 1
    write(pack, content)
    for reader in [jobfs("cat", job.id, "data", status=1), host(["cat", job.files / "data"], 1)]:
        assert noise(4 * MIB).startswith(reader.stdout) and reader.err


def test_a_copy_works_beside_the_original(jobfs, tmp):
    job = jobfs.run(python(write_copies, ["data"], 3 * MIB), id="old")
    jobfs("stop")
    host(["cp", "-r", jobfs.store, tmp / "copy"])
    copy = jobfs.other(store=tmp / "copy")
    copy.run("touch new", id="new")
    assert copy.mount != jobfs.mount
    assert snapshot(copy.mount / "jobs/old/artifacts") == snapshot(job.files)
    assert (copy.job_ids, jobfs.job_ids) == (["old", "new"], ["old"])


@pytest.mark.root_only
def test_a_copy_of_roots_store_works_for_another_user(jobfs, tmp):
    jobfs.run("umask 077; mkdir d; echo private > d/file", id="old")
    jobfs("stop")
    host(f"cp -r {jobfs.store} copy; chown -R jobfs-user: copy")
    copy = jobfs.other(store=tmp / "copy", user="jobfs-user")
    path = copy.mount / "jobs/old/artifacts/d/file"
    assert copy.host(f"cat {path}; stat -c %U {path}").out == "private\njobfs-user\n"
    assert copy.run("echo more > file").statuses == {"file": "available"}
