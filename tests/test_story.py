"""docs/examples/story does what its page says."""

import base64
import csv

from harness import STAGE, read, sha256

EXAMPLES = STAGE / "docs/examples"


def test_the_report_outlives_its_sandbox_and_its_daemon(jobfs, tmp):
    later = jobfs.other(store=tmp / "out/store")
    done = jobfs.host([EXAMPLES / "story", "out"])
    assert "unresolved" not in done.err

    listed = later.job("spending").artifacts
    proved = [line.split()[1:] for line in done.out.splitlines() if line.startswith("ok ")]
    assert sorted(proved) == sorted(
        [each["sha256"], str(each["size_bytes"]), path] for path, each in listed.items())
    assert {path: each["kind"] for path, each in listed.items()} == {
        "chart.png": "image", "quarters.csv": "table", "manifest.json": "dataset",
        "report.md": "document"}
    assert listed["chart.png"]["inline"]
    assert listed["quarters.csv"]["provenance"]["input_file_hashes"] == {
        "/inputs/spending.csv": sha256(read(EXAMPLES / "spending.csv"))}

    page = read("out/report/report.html")
    assert base64.b64encode(later("cat", "spending", "chart.png").stdout) in page
    with open(EXAMPLES / "spending.csv") as file:
        total = sum(int(row["millions"]) for row in csv.DictReader(file)
                    if row["company"] == "Alder")
    assert f"Alder spent {total:,} million".encode() in page
