"""Checks that a folder includes only those above it in the table of docs/code.md, and that no
struct, union, enum or typedef name is defined twice."""

import collections
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
TAG = re.compile(r"\b(?:struct|union|enum)\s+(?:__attribute__\(\(.*?\)\)\s*)?(\w+)\s*{")
INNERMOST_BRACES = re.compile(r"{[^{}]*}")
# The name is in (*name), or else it comes before the parameters, the bounds or the end.
TYPEDEF = re.compile(r"\btypedef\b[^;]*?(?:\(\s*\*\s*(\w+)\s*\)|\b(\w+)\s*(?:\((?!\s*\*)|[\[;]))")


def sources() -> dict[str, str]:
    """The text of each C file of the product, by its path."""
    files = (file for top in ("fs", "runner", "tools") for file in (ROOT / top).rglob("*.[ch]"))
    return {str(file.relative_to(ROOT)): file.read_text("utf-8") for file in sorted(files)}


def folder_of(path: str, folders: list[str]) -> str:
    """The nearest folder that has a row, or ""."""
    return max((row for row in folders if path.startswith(row + "/")), key=len, default="")


def find_bad_includes(folders: list[str]) -> list[str]:
    faults = [f"docs/code.md: there is no {row}" for row in folders if not (ROOT / row).is_dir()]
    for path, text in sources().items():
        own = folder_of(path, folders)
        if not own:
            faults.append(f"{path}: its folder has no row in docs/code.md")
            continue
        allowed = folders[:folders.index(own) + 1]
        for header in re.findall(r'^#include "(.*)"', text, re.MULTILINE):
            if folder_of(header, folders) not in allowed:
                faults.append(f"{path}: {header} isn't above {own} in docs/code.md")
    return faults


def type_names(text: str) -> list[str]:
    """The tags and the typedef names that a C file defines."""
    code = COMMENT_OR_LITERAL.sub(" ", text)
    names = TAG.findall(code)
    while INNERMOST_BRACES.search(code):
        code = INNERMOST_BRACES.sub(" ", code)
    return names + [pointer or plain for pointer, plain in TYPEDEF.findall(code)]


def find_repeated_types() -> list[str]:
    places = collections.defaultdict(list)
    for path, text in sources().items():
        for name in type_names(text):
            places[name].append(path)
    return [f"the type name {name} is defined in {' and '.join(paths)}"
            for name, paths in sorted(places.items()) if len(paths) > 1]


if __name__ == "__main__":
    page = (ROOT / "docs/code.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w/]+)` \|.*\|.*\|$", page, re.MULTILINE)
    sys.exit("\n".join(find_bad_includes(rows) + find_repeated_types()) or 0)
