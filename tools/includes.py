"""Checks that a folder includes only those above it in the table of docs/code.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def folder_of(path: str, folders: list[str]) -> str:
    """The nearest one that has a row, or ""."""
    return max((row for row in folders if path.startswith(row + "/")), key=len, default="")


def find_faults(folders: list[str]) -> list[str]:
    faults = [f"docs/code.md: there is no {row}" for row in folders if not (ROOT / row).is_dir()]
    sources = (file for top in ("fs", "runner", "tools") for file in (ROOT / top).rglob("*.[ch]"))
    for source in sorted(sources):
        path = str(source.relative_to(ROOT))
        own = folder_of(path, folders)
        if not own:
            faults.append(f"{path}: its folder has no row in docs/code.md")
            continue
        allowed = folders[:folders.index(own) + 1]
        for header in re.findall(r'^#include "(.*)"', source.read_text("utf-8"), re.MULTILINE):
            if folder_of(header, folders) not in allowed:
                faults.append(f"{path}: {header} isn't above {own} in docs/code.md")
    return faults


if __name__ == "__main__":
    page = (ROOT / "docs/code.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w/]+)` \|.*\|.*\|$", page, re.MULTILINE)
    sys.exit("\n".join(find_faults(rows)) or 0)
