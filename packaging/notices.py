"""The licence texts of the crates in the binaries, which most of those licences require to travel with them."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)([-._].*)?", re.IGNORECASE)
RULE = "=" * 120


def linked(metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """The packages that the root needs at run time, from the output of `cargo metadata`."""
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    found: set[str] = set()
    waiting = [metadata["resolve"]["root"]]
    while waiting:
        for dependency in nodes[waiting.pop()]["deps"]:
            if dependency["pkg"] not in found and any(use["kind"] is None for use in dependency["dep_kinds"]):
                found.add(dependency["pkg"])
                waiting.append(dependency["pkg"])
    return [package for package in metadata["packages"] if package["id"] in found]


def notices(metadata: dict[str, Any]) -> bytes:
    """A line for each crate, and then each distinct text once, under the crates that have it."""
    lines = []
    crates_by_text = defaultdict(list)
    for package in linked(metadata):
        crate = f"{package['name']} {package['version']}"
        lines.append(f"{crate}: {package['license']}")
        # A crate that bundles C code keeps that code's licence in a folder.
        for path in sorted(Path(package["manifest_path"]).parent.rglob("*")):
            if NOTICE.fullmatch(path.name) and path.suffix != ".rs" and path.is_file():
                crates_by_text[path.read_text("utf-8", errors="replace").strip()].append(crate)
    texts = [f"{RULE}\n{', '.join(dict.fromkeys(crates))}\n\n{text}" for text, crates in crates_by_text.items()]
    return "\n\n".join(["metamcp is built from these crates.", "\n".join(lines), *texts, ""]).encode()
