"""Prints the table of assets.h for the files that are named."""

import hashlib
import sys
from pathlib import Path

TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def row(path: Path) -> str:
    data = path.read_bytes()
    etag = hashlib.sha256(data).hexdigest()[:32]
    literal = "".join(f"\\{byte:o}" for byte in data)
    return f'\t{{ "{path.name}", "{TYPES[path.suffix]}", "\\"{etag}\\"", "{literal}" }},'


print('#include "runner/api/web/web.h"\n\nconst struct asset assets[] = {')
print(*(row(Path(name)) for name in sys.argv[1:]), "\t{ 0 },\n};", sep="\n")
