"""Sandboxes as E2B's SDK makes them, and the memory that they hold."""

import os
from pathlib import Path

from rig import Store, kib_in, run
from serving import Api

NEW_NODE = "/usr/local/lib/jobfs-tests/bin/node"
KERNEL_USES = ["Slab", "KernelStack", "PageTables", "Percpu", "Shmem"]


def with_sdk(api: Api, script: str, count: int) -> str:
    """Every default of the SDK is a public host."""
    return run("env", f"E2B_API_URL={api.url}", f"E2B_SANDBOX_URL={api.url}",
               f"E2B_API_KEY={api.key}", "E2B_DOMAIN=localhost",
               NEW_NODE if os.path.exists(NEW_NODE) else "node", Path(__file__).parent / script,
               str(count))


def own_kib(pid: int) -> int:
    """Of a process and all below it, less what they share with files."""
    children = [int(child) for thread in Path(f"/proc/{pid}/task").glob("*/children")
                for child in thread.read_text().split()]
    return kib_in(f"/proc/{pid}/status", ["RssAnon"]) + sum(map(own_kib, children))


def held_kib(store: Store) -> int:
    """By a store's processes, and by the whole machine's kernel."""
    return own_kib(store.daemon_pid()) + kib_in("/proc/meminfo", KERNEL_USES)
