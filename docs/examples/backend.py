"""What a web backend does with an upload: it starts a job, and reads the results by path.

    python3 backend.py PRICES.csv
"""

import json
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).resolve().with_name("summarize.py")


def jobfs(*arguments: str) -> str:
    """A list of arguments and no shell, so that a visitor's file name stays a name."""
    done = subprocess.run(["jobfs", *arguments], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()


def submit(upload: Path) -> str:
    return jobfs("run", "--detach", "--timeout", "1m", "--max-bytes", "100MiB",
                 "--input", f"{upload.resolve()}:upload.csv", "--input", str(PROGRAM),
                 "--", "python3", "/inputs/summarize.py", "/inputs/upload.csv")


def show(job: Path) -> None:
    for artifact in json.loads((job / "artifacts.json").read_text())["artifacts"]:
        path = Path(artifact["host_path"])
        print(json.dumps({"path": str(path), "type": artifact["mime_type"],
                          "bytes": len(path.read_bytes())}))


def main() -> None:
    job_id = submit(Path(sys.argv[1]))
    jobfs("wait", "--quiet", job_id)
    show(Path(jobfs("mount"), "jobs", job_id))  # on a shared host, this is also /jobs/ID


if __name__ == "__main__":
    main()
