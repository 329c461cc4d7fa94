"""The commands in the docs work as written.

On each page, the lines that start with "$ " run in order in one shell, at the top of the
repository. A line that ends in a backslash goes on in the next.
"""

import csv
import os
import re
from xml.etree import ElementTree

import pytest

from harness import STAGE, host
from harness.sdk import new_node

PROMPT = re.compile(r"^ *\$ ((?:.*\\\n)*.*)$", re.MULTILINE)
# These fetch, install or build, which tests/install does, or are what is running now.
NOT_RUN = re.compile(
    r"(\./)?(tools|tests)/|(sudo|apt|apt-get|meson|ninja|npm|git clone|cd jobfs)\b")


def commands(page):
    return [line for line in PROMPT.findall(page.read_text()) if not NOT_RUN.match(line)]


PAGES = ["README.md", *(str(page.relative_to(STAGE)) for page in sorted(STAGE.glob("docs/**/*.md"))
                        if commands(page))]


def follow(jobfs, pages):
    host(["cp", "-r", STAGE / "docs", STAGE / "policies", "."])
    host(["ln", "-s", STAGE / "node_modules", "node_modules"])
    for page in pages:
        script = "\n".join(commands(STAGE / page))
        assert "jobfs " in script
        if "node " in script:
            jobfs.env["PATH"] = f"{os.path.dirname(new_node())}:{jobfs.env['PATH']}"
        jobfs.host(["bash", "-exc", script])


@pytest.mark.root_only
@pytest.mark.parametrize("page", PAGES)
def test_the_commands_of_a_page(jobfs, page):
    follow(jobfs, [page])


@pytest.mark.rootless_only
def test_one_reader_can_follow_every_page_in_one_directory_and_their_default_store(jobfs):
    del jobfs.env["JOBFS_STORE"]
    if os.path.exists("/var/lib/jobfs/service"):
        pytest.skip("the default store here is this machine's own")
    follow(jobfs, PAGES)


def test_the_example_summarizes_and_draws_its_prices(jobfs):
    examples = STAGE / "docs/examples"
    job = jobfs.run(["python3", "/inputs/examples/summarize.py", "/inputs/examples/prices.csv"],
                    input=examples)
    with open(examples / "prices.csv") as prices, open(job.files / "summary.csv") as summary:
        coffee = [row["price"] for row in csv.DictReader(prices) if row["item"] == "coffee"]
        rows = {row["item"]: row for row in csv.DictReader(summary)}
    assert rows["coffee"]["highest"] == max(coffee, key=float)
    assert len(ElementTree.parse(job.files / "chart.svg").findall(".//{*}polyline")) == len(rows)
