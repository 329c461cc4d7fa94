"""An artifact's type comes from its bytes, and a file that isn't what it claims is rejected."""

import gzip
import json
import os
import signal

from harness import machine, python, read, sha256, write
from harness.artifacts import png, publish, put, event_data, warned

JPEG = b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00\xff\xd9"
GIF = b"GIF89a\x01\x00\x01\x00\x00\x00\x00,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x00;"
TIFF = b"II*\x00\x08\x00\x00\x00" + bytes(8)
PDF = b"%PDF-1.4\n1 0 obj\n<<>>\nendobj\n%%EOF\n"
SVG = b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>'
HTML = b"<!DOCTYPE html><html><script>alert(1)</script></html>"


def test_the_bytes_give_the_type_and_the_name_refines_only_text(jobfs):
    cases = {
        "a.png": (png(), "image", "image/png"),
        "no-extension": (png(), "image", "image/png"),
        "png.csv": (png(), "image", "image/png"),
        "jpeg.PNG": (JPEG, "image", "image/jpeg"),
        "a.svg": (SVG, "image", "image/svg+xml"),
        "a.pdf": (PDF, "document", "application/pdf"),
        "pdf.txt": (PDF, "document", "application/pdf"),
        "a.csv": ("a,b\n1,2\n", "table", "text/csv"),
        "excel.CSV": ("\ufeffa;b\r\n1,5;2\r\n", "table", "text/csv"),
        "latin.csv": (b"caf\xe9,1\n", "table", "text/csv"),
        "wide.csv": ("a,b\r\n".encode("utf-16"), "table", "text/csv"),
        "empty.csv": ("", "table", "text/csv"),
        "packed.csv": (gzip.compress(b"a,b\n"), "archive", "application/gzip"),
        "failed-download.csv": (HTML, "document", "text/html"),
        "dos.csv": ("year,sum\r\n1,2\r\n\x1a", "table", "text/csv"),
        "short-dos.csv": ("a,b\r\n1,2\r\n\x1a", "table", "text/csv"),
        "padded-dos.csv": ("a,b\r\n1,2\r\n" + "\x1a" * 118, "table", "text/csv"),
        "edited-dos.csv": (b"caf\xe9,b\r\n\x1a\r\n", "table", "text/csv"),
        "latin-dos.csv": (b"caf\xe9,b\r\n1,2\r\n\x1a", "table", "text/csv"),
        "short-lines.txt": ("1\r\n2\r\n\x01\r\n", "text", "text/plain"),
        "nul.csv": ("a,b\n1,2\0\n", "table", "text/csv"),
        "latin-nul.csv": (b"name,n\ncaf\xe9,1\nother,2\0\nmore,3\n", "table", "text/csv"),
        "latin-nul": (b"name,n\ncaf\xe9,1\nother,2\0\nmore,3\n", "other",
                      "application/octet-stream"),
        "noise.csv": (b"a,b\n" + b"ab\0cd\xe9" * 9, "other", "application/octet-stream"),
        "nul.md": ("a\0\n", "document", "text/markdown"),
        "padded.json": ("[1]\n" + "\0" * 60, "dataset", "application/json"),
        "unmarked.csv": ("a,b\r\n".encode("utf-16-le"), "other", "application/octet-stream"),
        "model.safetensors": (b"pA\0\0\0\0\0\0{" + b'"a":1,' * 3000, "other",
                              "application/octet-stream"),
        "terminal.log": ("\x1b[1m\x0fx\x01" + "漢" * 6000, "text", "text/plain"),
        "controls.txt": (bytes(range(1, 32)), "other", "application/octet-stream"),
        "of-pdf.md": ("# Notes\n%PDF-1.4 is how it starts\n", "document", "text/markdown"),
        "of-pdf.csv": ("pdf,%PDF-1.7\n", "table", "text/csv"),
        "a.md": ("# Title\n", "document", "text/markdown"),
        "long.json": (json.dumps(list(range(6000))), "dataset", "application/json"),
        "a.ipynb": ('{"cells": []}', "notebook", "application/x-ipynb+json"),
        "text.zip": ("not an archive\n", "text", "text/plain"),
        "zeros.txt": (bytes(100), "other", "application/octet-stream"),
    }
    job = jobfs.run(python(put, {path: content for path, (content, *_) in cases.items()}))
    expected = {path: (kind, mime_type) for path, (_, kind, mime_type) in cases.items()}
    for records in job.artifacts.values(), event_data(job, "update"):
        assert {each["path"]: (each["kind"], each["mime_type"]) for each in records} == expected
    assert set(job.statuses.values()) == {"available"} and warned(job) == []
    assert os.getxattr(job.files / "png.csv", "user.jobfs.mime_type") == b"image/png"
    assert jobfs.sql("select mime_type from artifacts where path = 'png.csv'") == ["image/png"]


def test_a_false_image_or_pdf_is_rejected_and_kept(jobfs):
    files = {"html.png": HTML, "svg.PNG": SVG, "empty.jpg": b"", "text.gif": b"GIF89a, honestly",
             "magic-only.png": png()[:8] + HTML, "html.svg": HTML, "png.pdf": png(),
             "html.pdf": HTML, "pdf.webp": PDF, "error.pdf": b"Expected %PDF-1.4\n",
             "error-page.pdf": b"<html>Expected %PDF-1.4</html>"}
    job = jobfs.run(python(put, files))
    assert job.statuses == dict.fromkeys(files, "rejected")
    assert warned(job) == [(path, "type_mismatch") for path in sorted(files)]
    assert event_data(job, "update") == []
    assert {path: read(job.files / path) for path in files} == files

    [reason] = [each["reason"] for each in event_data(job, "warning") if each["path"] == "html.png"]
    assert "image/png" in reason and "text/html" in reason
    assert os.getxattr(job.files / "html.png", "user.jobfs.status") == b"rejected"
    assert jobfs("cat", job.id, "html.png").stdout == HTML
    jobfs("cat", job.id, job.artifacts["html.png"]["artifact_id"], status=1).complains("rejected")


def change_verdicts():
    publish({"mended.png": HTML, "spoiled.png": png(), "renamed.png": HTML, "claims.txt": HTML})
    publish({"mended.png": png(), "spoiled.png": HTML})
    os.rename("renamed.png", "renamed.html")
    os.rename("claims.txt", "claims.pdf")


def test_the_verdict_follows_a_file_that_is_rewritten_or_renamed(jobfs):
    job = jobfs.run(change_verdicts)
    assert job.statuses == {"mended.png": "available", "spoiled.png": "rejected",
                            "renamed.html": "available", "claims.pdf": "rejected"}
    assert [each["status"] for each in event_data(job, "update")
            if each["path"] == "spoiled.png"] == ["available", "rejected"]


def test_allow_extensions_rejects_the_others(jobfs):
    write("policy.yaml", "version: 1\nartifacts:\n  allow_extensions: [.png, .csv]\n")
    files = {"a.png": png(), "B.CSV": b"a\n", "a.csv.sh": b"echo\n", "png": png(), "lie.png": HTML}
    job = jobfs.run(python(put, files), policy="policy.yaml")
    assert warned(job) == [("a.csv.sh", "extension_not_allowed"), ("lie.png", "type_mismatch"),
                           ("png", "extension_not_allowed")]
    assert {path for path, status in job.statuses.items() if status == "available"} == {
        "a.png", "B.CSV"}
    assert {path: each["sha256"] for path, each in job.artifacts.items()} == {
        path: sha256(content) for path, content in files.items()}


def test_only_real_raster_images_are_inline(jobfs):
    files = {"a.png": png(), "a.jpg": JPEG, "a.gif": GIF, "a.svg": SVG, "a.tif": TIFF,
             "a.pdf": PDF, "a.html": HTML, "false.png": HTML}
    entries = [{"path": path, "kind": "image", "inline": True} for path in files]
    job = jobfs.run(python(put, {**files, "unasked.png": png(),
                                 "manifest.json": json.dumps({"artifacts": entries})}))
    for records in job.artifacts.values(), event_data(job, "update"):
        assert {each["path"] for each in records if each["inline"]} == {"a.png", "a.jpg", "a.gif"}
    assert job.artifacts["a.html"]["kind"] == "document"


def test_an_image_that_was_cut_off_is_incomplete_and_not_rejected(jobfs):
    job = jobfs.start("exec 3> a.png; printf P >&3; echo ready; sleep 60").expect("ready")
    jobfs("stop")
    job.wait(status=None)
    assert job.statuses == {"a.png": "incomplete"}


def publish_around_a_pause():
    publish({"first.png": png(1)})
    print("ready")
    input()
    publish({"second.png": png(2)})


def test_libmagic_runs_confined_and_is_replaced_if_it_dies(jobfs):
    job = jobfs.start(publish_around_a_pause).expect("ready")
    [pid] = [pid for pid, name in machine.descendants().items() if name == "jobfs-sniffer"]
    status = dict(line.split(":\t") for line in read(f"/proc/{pid}/status").decode().splitlines())
    assert status["Seccomp"] == "2" and "0" not in status["Uid"].split()
    os.kill(pid, signal.SIGKILL)
    job.send().wait()
    assert [each["mime_type"] for each in job.artifacts.values()] == ["image/png"] * 2
