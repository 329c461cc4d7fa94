"""A job's files over HTTP: records, content, uploads, the zip and the rendered report."""

import http.client
import io
import os
import re
import signal
import urllib.parse
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from harness import MIB, machine, noise, read, sha256, snapshot, wait_until, write
from harness.api import Reply
from harness.artifacts import png

HTML = b"<!DOCTYPE html><html><script>alert(1)</script></html>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


def url(job, path):
    return f"/v1/jobs/{job.id}/files/" + urllib.parse.quote(os.fsencode(path))


def fill(job, files):
    """From the host, which is the quickest way."""
    top = job.files
    for path, content in files.items():
        write(top / os.fsdecode(path), content)
    job.exec("true")
    return job


def pages(api, job, **query):
    found = []
    while not found or query["cursor"]:
        page = api.get(f"/v1/jobs/{job.id}/artifacts?" + urllib.parse.urlencode(query)).json
        assert list(page) == ["job_id", "artifacts", "next_cursor"] and page["job_id"] == job.id
        found.append(page["artifacts"])
        query["cursor"] = page["next_cursor"]
    return found


def test_pages_hold_each_record_once(jobfs, api):
    names = [f"d{i % 3}/{i}.txt" for i in range(700)]
    odd = [b"bad\xff", "Übersicht [1]*.csv"]
    manifest = '{"version": 1, "artifacts": [{"path": "d1/1.txt", "title": "Σοφία"}]}'
    first = fill(jobfs.create(), {**dict.fromkeys(names + odd, "x"), "manifest.json": manifest})
    job = jobfs.create(**{"from": first.finish().id})
    job.exec("rm d0/3*; echo new > d1/10.txt; echo new > z; ln -s z link")
    listed = jobfs("ls", job.id, "--json").json["artifacts"]
    for limit in 7, 512, 513, len(listed) - 1, len(listed):
        assert pages(api, job, limit=limit) == [
            listed[at:at + limit] for at in range(0, len(listed), limit)]

    for search, paths in {"üBER": odd[1:], "[1]*": odd[1:], "σΟΦ": ["d1/1.txt"], "?": [], "%": [],
                          "D2/69": ["d2/692.txt", "d2/695.txt", "d2/698.txt"]}.items():
        assert [each["path"] for page in pages(api, job, q=search, limit=2)
                for each in page] == paths

    base = f"/v1/jobs/{job.id}/artifacts"
    cursor = api.get(base + "?limit=3").json["next_cursor"]
    os.remove(job.files / listed[2]["path"])
    assert api.get(f"{base}?limit=1&cursor={cursor}").json["artifacts"] == [listed[3]]
    for record in listed[:2] + listed[-3:]:
        assert api.get(f"{base}/{record['artifact_id']}").json == record
    for unknown in listed[2]["artifact_id"], first.artifacts["d1/1.txt"]["artifact_id"], "a":
        api.get(f"{base}/{unknown}", status=404).complains(unknown)
        api.get(f"{base}/{unknown}/content", status=404).complains(unknown)
    for bad in "limit=0", "limit=10001", "cursor=xy", "cursor=00", "q=%FF", "q=" + "x" * 257:
        api.get(f"{base}?{bad}", status=400).complains(bad.split("=")[0] + ":")


def test_ranges_and_tags_after_a_restart(jobfs, api):
    size = 5 * MIB + 7
    data, tag = noise(size), f'"{sha256(noise(size))}"'
    job = fill(jobfs.create(), {"big": data, "empty": b""})
    job.exec("seq 1000; echo oops >&2")
    content = job.finish().artifacts["big"]["content_url"]
    jobfs("stop")
    api.serve_again()

    for headers, status, part in [
        ({}, 200, slice(None)),
        ({"Range": "bytes=0-0"}, 206, slice(0, 1)),
        ({"Range": "Bytes=100-4194400"}, 206, slice(100, 4194401)),
        ({"Range": f"bytes={size - 1}-"}, 206, slice(size - 1, size)),
        ({"Range": "bytes=-10"}, 206, slice(size - 10, size)),
        ({"Range": "bytes=-" + "9" * 30}, 206, slice(0, size)),
        ({"Range": "bytes=5-" + "9" * 30}, 206, slice(5, size)),
        *[({"Range": bad}, 200, slice(None))
          for bad in "bytes=9-5 bytes=- bytes= bytes=0-1,5-6 lines=1-2 bytes=1-2x".split()],
        *[({"Range": past}, 416, None)
          for past in [f"bytes={size}-", "bytes=-0", "bytes=" + "9" * 30 + "-"]],
        ({"Range": "bytes=1-2", "If-Range": tag}, 206, slice(1, 3)),
        *[({"Range": "bytes=1-2", "If-Range": other}, 200, slice(None))
          for other in ['"old"', "W/" + tag, "Wed, 21 Oct 2015 07:28:00 GMT"]],
        *[({"If-None-Match": known, "Range": "bytes=1-2"}, 304, slice(0))
          for known in [tag, f'"old", W/{tag}', "*"]],
        ({"If-None-Match": '"old"', "If-Match": tag}, 200, slice(None)),
        ({"If-Match": "W/" + tag}, 412, None),
    ]:
        reply = api.get(content, headers=headers, status=status)
        if part:
            assert reply.body == data[part] and reply.headers["ETag"] == tag, headers
            assert reply.headers["Cache-Control"] == "private, no-cache"
            assert reply.headers["Content-Length"] == str(len(reply.body) or size)
        assert reply.headers["Content-Range"] == (
            f"bytes {part.start}-{part.stop - 1}/{size}" if status == 206
            else f"bytes */{size}" if status == 416 else None)

    head = api.request("HEAD", url(job, "big")).headers
    assert (head["Content-Length"], head["ETag"]) == (str(size), tag)
    assert head["Accept-Ranges"] == "bytes"
    assert api.get(url(job, "empty"), headers={"Range": "bytes=-5"}, status=200).body == b""
    logs = f"/v1/jobs/{job.id}/logs/"
    assert api.get(logs + "stderr").text == "oops\n"
    assert api.get(logs + "stdout", headers={"Range": "bytes=-9"}, status=206).text == "999\n1000\n"
    api.get(logs + "stdin", status=404).complains("stdout")


def test_nothing_that_a_job_wrote_runs_or_leads_elsewhere(jobfs, api):
    text, opaque = "text/plain; charset=utf-8", "application/octet-stream"
    served = {
        "a.png": (png(), "image/png", "inline"),
        "a.txt": ("héllo\n", text, "inline"),
        ".git/b.png": (png(1), "image/png", "inline"),
        "a.html": (HTML, "text/html; charset=utf-8", "attachment"),
        "html.txt": (HTML, "text/html; charset=utf-8", "attachment"),
        "a.svg": (SVG, "image/svg+xml", "attachment"),
        "a.js": ("alert(1)\n", text, "attachment"),
        "a.csv": ("a,b\n1,2\n", "text/csv; charset=utf-8", "attachment"),
        "rejected.png": (SVG, opaque, "attachment"),
    }
    names = {'q"; x=\\%22.txt': 'q"; x=\\%22.txt', "n\r\nSet-Cookie: a": r"n\x0d\nSet-Cookie: a",
             b"\xff\xfe": r"\xff\xfe", "é+日本 ?#.txt": "é+日本 ?#.txt",
             "a\u202egnp": r"a\xe2\x80\xaegnp"}
    job = fill(jobfs.create(), {**{path: row[0] for path, row in served.items()},
                                **dict.fromkeys(names, "x")})
    job.exec("ln -s /artifacts/a.png in; ln -s . here; ln -s rejected.png sly.svg; "
             "ln -s /etc/passwd out; ln -s ../logs/stdout up; ln -s loop loop; mkfifo fifo")
    served |= {"in": served["a.png"], "here/a.txt": served["a.txt"],
               "sly.svg": served["rejected.png"]}
    for _ in "running", "finished":
        for path, (content, kind, disposition) in served.items():
            reply = api.get(url(job, path))
            assert content in (reply.body, reply.body.decode(errors="replace"))
            assert reply.headers["Content-Type"] == kind, path
            assert reply.headers.get_content_disposition() == disposition, path
            assert reply.headers["X-Content-Type-Options"] == "nosniff"
            policy, = reply.headers.get_all("Content-Security-Policy")
            assert policy.startswith("sandbox; default-src 'none';") and "script" not in policy
        for path, status, word in [("out", 404, "leads out"), ("up", 404, "leads out"),
                                   ("../job.json", 404, "leads out"), ("nope", 404, "no such"),
                                   ("loop", 400, "links"), (".git", 400, "directory"),
                                   ("fifo", 400, "regular")]:
            api.get(url(job, path), status=status).complains(path, word)
        api.get(job.artifacts["rejected.png"]["content_url"], status=404).complains("rejected")
        job.finish()

    for name, shown in names.items():
        header = api.get(url(job, name) + "?download").headers["Content-Disposition"]
        form = (r'attachment; filename="[^"\\%;\0-\x1f\x7f-\xff]+"; '
                r"filename\*=UTF-8''([\w%.~-]+)")
        assert urllib.parse.unquote(re.fullmatch(form, header, re.ASCII)[1]) == shown


def test_a_tag_is_that_of_the_bytes_sent(jobfs, api):
    old = noise(24 * MIB)  # more than the sockets hold
    job = fill(jobfs.create(), {"big": old, "a.png": png()})
    content = job.artifacts["a.png"]["content_url"]
    with api.open("GET", url(job, "big")) as slow:
        with open(job.files / "big", "r+b", buffering=0) as file:
            file.seek(20 * MIB)
            file.write(b"new")
            reply = api.get(url(job, "big"), status=206, headers={"Range": f"bytes={20 * MIB}-"})
            assert reply.body == b"new" + old[20 * MIB + 3:] and "ETag" not in reply.headers
            api.get(url(job, "big"), status=200, headers={"Range": "bytes=1-2", "If-Range": ""})

        for shade in range(20):  # each ahead of its record
            data = SVG if shade % 2 else png(shade)
            write(job.files / "a.png", data)
            reply = api.get(content, status=None)
            if reply.status == 404:
                assert data == SVG
            elif "ETag" in reply.headers:
                assert reply.headers["ETag"] == f'"{sha256(reply.body)}"' and reply.body == data
                assert data != SVG
            else:
                assert reply.headers["Content-Type"] == (
                    "image/svg+xml" if data == SVG else "image/png")

        jobfs("rm", job.finish().id)
        jobfs("gc")
        assert slow.headers["ETag"] == f'"{sha256(old)}"' and slow.read() == old


def test_a_report_is_rendered_with_its_figures(jobfs, api):
    report = ("# Sales <script>alert(1)</script>\n\n![](../chart.png) ![v](artifact://a.svg)\n\n"
              "![table](t.csv) ![no](bad.png) [x](javascript:alert(1)) ![w](https://web.test/a)\n")
    job = fill(jobfs.create(), {
        "out/r.md": report, "chart.png": png(), "a.svg": SVG, "out/t.csv": "a,b\n", "bad.png": SVG,
        "empty.md": "", "deep.md": ">" * 200 + " x", "huge.md": "x" * (8 * MIB + 1)}).finish()
    urls = {path: record["content_url"] for path, record in job.artifacts.items()}

    def rendered(path, status=200):
        return api.get(urls[path].replace("/content", "/rendered"), status=status)

    with ThreadPoolExecutor(8) as pool:  # more than may run at once
        page, *others = pool.map(lambda _: rendered("out/r.md").json, range(8))
    assert others == [page] * 7 and "<script" not in page["html"]
    assert page["title"] == "Sales <script>alert(1)</script>"
    assert re.findall(r'src="(.*?)"', page["html"]) == [urls["chart.png"], urls["a.svg"]]
    assert re.findall(r'href="(.*?)"', page["html"]) == [urls["out/t.csv"], "https://web.test/a"]
    refs = jobfs("report", job.id, "out/r.md", "--out", "out", "--json").json["unresolved"]
    assert page["unresolved"] == [each["reference"] for each in refs] and len(refs) == 3

    assert rendered("empty.md").json == {"title": "empty.md", "html": "", "unresolved": []}
    rendered("chart.png", 400).complains("chart.png", "binary")
    rendered("deep.md", 400).complains("nests")
    rendered("huge.md", 413).complains("8 MiB")
    rendered("bad.png", 404).complains("rejected")


def test_a_zip_is_whole_or_broken_off(jobfs, api):
    files = {"d/é.csv": b"a,b\n", "d/big": noise(MIB), ".git/x": b"", "z.png": png()}
    job = fill(jobfs.create(), files)
    job.exec("ln -s /etc/passwd out")
    zipped = f"/v1/jobs/{job.id}/archive.zip"

    def unzip(query=""):
        reply = api.get(zipped + query)
        assert reply.headers.get_filename() == job.id + ".zip"
        with zipfile.ZipFile(io.BytesIO(reply.body)) as archive:
            return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}

    assert unzip() == {**files, "out": b"/proc/outside-the-job/etc/passwd"}
    assert list(unzip("?include=%3F.csv&include=*.png")) == ["d/é.csv", "z.png"]
    api.get(zipped + "?include=nope", status=404).complains("include", "nope")
    api.get(zipped + "?" + "&".join(["include=d"] * 101), status=400).complains("include")
    for method in ["HEAD", "GET"] * 17:  # each must give its turn back
        api.open(method, zipped).close()

    job.finish()
    jobfs("stop")
    jobfs.sql("UPDATE chunk SET xxh3 = zeroblob(16) WHERE id = "
              "(SELECT max(id) FROM chunk WHERE size > 1000)")
    api.serve_again()
    for damaged in zipped, url(job, "d/big"):
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            api.get(damaged)


def test_no_name_in_a_zip_climbs_on_windows(jobfs, api):
    names = {r"..\..\x": "..%5C..%5Cx", r"\x": "%5Cx", r"d\../y": "d%5C../y", r"a\b": r"a\b"}
    job = fill(jobfs.create(), dict.fromkeys(names, b"x"))
    with zipfile.ZipFile(io.BytesIO(api.get(f"/v1/jobs/{job.id}/archive.zip").body)) as archive:
        assert set(archive.namelist()) == {*names.values(), "d%5C../"}


def test_one_tenants_unread_zips_hold_up_no_other(jobfs, api):
    job, other = fill(jobfs.create(), {"big": noise(24 * MIB)}), api.as_tenant("other")
    zipped = f"/v1/jobs/{job.id}/archive.zip"
    with ExitStack() as stack:
        for _ in range(8):
            assert stack.enter_context(api.open("GET", zipped)).status == 200
        for _ in range(32):
            stack.enter_context(closing(api.connect())).request(
                "GET", zipped, headers={"X-API-Key": api.key})
        other.post("/v1/jobs", {"id": "small"}, status=201)
        other.get("/v1/jobs/small/archive.zip", status=200)


def begin_upload(api, job, path, size):
    """Sends a MiB of it, and waits until the job has some."""
    before = job.record["usage"]["bytes"]
    connection = api.connect()
    connection.request("PUT", url(job, path), noise(MIB),
                       {"Authorization": f"Bearer {api.key}", "Content-Length": str(size)})
    wait_until(lambda: job.record["usage"]["bytes"] > before, "the upload has begun")
    return connection


def test_an_upload_is_a_durable_file_of_the_job(jobfs, api):
    job = jobfs.create(max_bytes="8M")
    job.exec("echo old > run; chmod 750 run; ln run twin; mkdir d; ln -s /artifacts/d in; "
             "ln -s twin link; ls d")
    uploads = [("a/b/big", noise(6 * MIB), 201, None), ("run", b"echo new", 200, None),
               ("in/e/c.png", png(), 201, "d/e/c.png"), ("link", b"mine", 200, None),
               (b"\xff \n?", b"", 201, "\ufffd \n?"), ("no.png", SVG, 201, None)]
    for path, content, status, shown in uploads:
        record = api.put(url(job, path), iter([content]), status=status).json
        assert record == job.artifacts[shown or path] and record["sha256"] == sha256(content)
    assert api.put(url(job, ".git/x"), b"abc", status=201).json == {
        "artifact_id": None, "job_id": job.id, "path": ".git/x", "size_bytes": 3}
    assert job.exec("./run; cat twin; ls d; stat -c '%U %a %h' run a a/b/big").out.split("\n") == [
        "new", "old", "e", "sandbox 750 1", "sandbox 755 3", "sandbox 644 1", ""]

    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda n: api.put(url(job, "p/q/same"), b"%d" % n * 9999).status,
                            range(8))
    assert sorted(statuses) == [200] * 7 + [201] and len(set(read(job.files / "p/q/same"))) == 1
    api.put(url(job, "last"), b"words")
    jobfs.crash()
    assert read(job.files / "last") == b"words" and read(job.files / "a/b/big") == noise(6 * MIB)
    assert set(job.statuses.values()) == {"available", "rejected"}
    assert "jobfs-upload" not in repr([job.events, snapshot(job.files)])
    jobfs("verify")


def test_an_upload_that_fails_leaves_nothing(jobfs, api):
    job = jobfs.create(max_bytes="5M", max_file_bytes="4M", max_files=9, space="s")
    job.exec("head -c 2M /dev/zero > old; mkdir d shut; chmod 555 shut; ln -s /tmp tmp; "
             "ln -s /spaces/s space; ln -s nowhere lost")
    files, earlier = snapshot(job.files), len(job.events)

    def check_unchanged():
        wait_until(lambda: job.record["usage"]["bytes"] == 2 * MIB, "its bytes are gone")
        assert snapshot(job.files) == files
        assert not [event for event in job.events[earlier:] if event["type"].startswith("artifact")]

    for path, body, status, word in [
        ("old", noise(6 * MIB), 413, "max_bytes (5 MiB)"),
        ("old", noise(4 * MIB + 1), 413, "max_file_bytes (4 MiB)"),
        ("old", iter([noise(MIB)] * 20), 413, "max_bytes (5 MiB)"),
        ("new/file", noise(3 * MIB + 1), 413, "max_bytes (5 MiB)"),
        ("a/b/c/d", b"x", 413, "max_files (9 files)"),
        ("tmp/x", b"x", 403, "out of"), ("space/new/x", b"x", 403, "out of"),
        ("shut/x", b"x", 403, "denied"), ("d", b"x", 400, "directory"),
        ("old/x", b"x", 400, "Not a directory"), ("lost/x", b"x", 400, "lost"),
        *[(path, b"x", 400, "'..'") for path in ["../x", "d/../x", "d/", "./x", "/x", "d//x"]],
        ("n" * 256, b"x", 400, "255"), ("n/" * 2100 + "n", b"x", 400, "4084"),
    ]:
        api.put(url(job, path), body, status=status).complains(word)
    for header in "Content-Range", "If-Match", "If-None-Match":
        api.put(url(job, "old"), b"x", headers={header: "*"}, status=400).complains(header)
    check_unchanged()
    assert not os.listdir(jobfs.mount / "spaces/s") and job.exec("ls -A /tmp").out == ""

    with closing(begin_upload(api, job, "new/file", 2 * MIB)):
        assert job.exec("ls -A").out.split() == sorted(files) == sorted(os.listdir(job.files))
    check_unchanged()

    revocable = api.as_tenant("default")
    with closing(begin_upload(revocable, job, "old", 2 * MIB)):
        revocable.revoke()
        check_unchanged()

    for end, word in (lambda: job.exec("kill -9 -1"), "killed"), (job.finish, "has ended"):
        with closing(begin_upload(api, job, "old", MIB + 1)) as connection:
            end()
            check_unchanged()
            connection.send(b"x")
            response = connection.getresponse()
            assert response.status == 409 and word in Reply(response).json["detail"]
    api.put(url(job, "old"), b"x", status=409).complains("has ended")

    job = jobfs.create(**{"from": job.id})
    earlier = len(job.events)
    with closing(begin_upload(api, job, "old", 2 * MIB)):
        job.exec("true")  # which commits the part that has come
        jobfs.crash()
    check_unchanged()


def test_an_upload_waits_for_the_sandbox(jobfs, api):
    # The launcher comes before its children, which have its name.
    launcher = next(pid for pid, name in machine.descendants().items() if name == "jobfs-launcher")
    os.kill(launcher, signal.SIGSTOP)
    with closing(api.connect()) as connection:
        try:
            job = jobfs.start("until [ -e go ]; do sleep 0.01; done")
            wait_until(lambda: job.id in jobfs.job_ids, "it was admitted")
            connection.request("PUT", url(job, "go"), b"", {"X-API-Key": api.key})
            assert job.record["status"] == "submitted"
        finally:
            os.kill(launcher, signal.SIGCONT)
        assert connection.getresponse().status == 201
    assert job.wait().statuses == {"go": "available"}


def test_a_job_doesnt_idle_during_an_upload(jobfs, api):
    job = jobfs.create(idle_timeout="1s")
    with closing(begin_upload(api, job, "slow", MIB + 1)) as connection:
        jobfs("wait", jobfs.create(idle_timeout="1s").id, status=124)
        connection.send(b"x")
        assert connection.getresponse().status == 201
    jobfs("wait", job.id, status=124)
    assert job.ending == ("failure", "idle_timeout") and job.statuses == {"slow": "available"}
