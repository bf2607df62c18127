"""Measures `mcp_discover` through the real binary: how often it finds the tool, its reply's size, and how it scales.

DATA holds `catalog.json`, which maps each server to its tools, and `queries-NAME.jsonl`, whose lines are
`{"query": ..., "relevant": ["server/tool", ...]}`. Any relevant tool counts as a hit.
"""

import argparse
import itertools
import json
from pathlib import Path
from statistics import mean, median, quantiles

from gateway import Catalog, Session, project

Queries = list[tuple[str, set[str]]]
TOOLS_PER_SERVER = 100
SIZES = (1_000, 10_000)
ROUNDS = 3


def read_queries(path: Path) -> Queries:
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return [(line["query"], set(line["relevant"])) for line in lines]


def fallback(notes: list[str]) -> str:
    return next((note for note in notes if "keywords only" in note), "")


def quality(mode: str, session: Session, sets: dict[str, Queries]) -> None:
    for name, queries in sets.items():
        ranks = []
        for query, relevant in queries:
            reply = session.search(query, limit=10)
            if fallback(reply.notes):
                raise SystemExit(fallback(reply.notes))
            ranks.append(next((rank for rank, tool in enumerate(reply.tools, 1) if tool in relevant), float("inf")))
        at_1, at_5 = (mean(rank <= top for rank in ranks) for top in (1, 5))
        reciprocal = mean(1 / rank for rank in ranks)
        print(f"{mode}, {name} ({len(ranks)} queries): hit@1 {at_1:.3f}, hit@5 {at_5:.3f}, MRR@10 {reciprocal:.3f}")
    replies = [session.search(query) for queries in sets.values() for query, _ in queries]
    for part, sizes in [
        ("text", [reply.text_bytes for reply in replies]),
        ("whole message", [reply.message_bytes for reply in replies]),
    ]:
        high = quantiles(sizes, n=20)[-1]
        print(f"{mode}, bytes of a reply's {part}: median {median(sizes):.0f}, p95 {high:.0f}, most {max(sizes)}")


def repeated(catalog: Catalog, size: int) -> Catalog:
    """The catalog's tools over and over, so that the servers and each term's holders both grow with `size`."""
    tools = enumerate(itertools.cycle(tool for listing in catalog.values() for tool in listing))
    return {
        f"server-{server}": [
            {**tool, "name": f"{tool['name']}_{number}"} for number, tool in itertools.islice(tools, TOOLS_PER_SERVER)
        ]
        for server in range(size // TOOLS_PER_SERVER)
    }


def scale(binary: Path, catalog: Catalog, queries: list[str]) -> None:
    with (
        project(binary, repeated(catalog, SIZES[0])) as small,
        project(binary, repeated(catalog, SIZES[1])) as large,
        small.serve() as few,
        large.serve() as many,
    ):
        firsts = [session.search(queries[0]).seconds for session in (few, many)]
        # In turn, so that other work on the machine weighs on both alike.
        pairs = [[session.search(query).seconds for session in (few, many)] for query in queries * ROUNDS]
        medians = [median(times) for times in zip(*pairs, strict=True)]
        for size, first, later, folder in zip(SIZES, firsts, medians, (small, large), strict=True):
            print(
                f"{size} tools: median search {later * 1000:.2f} ms; the first, which reads and indexes the cache, "
                f"{first * 1000:.0f} ms; {folder.children_started()} children started"
            )
        print(f"ratio: {medians[1] / medians[0]:.1f} for the median search, {firsts[1] / firsts[0]:.1f} for the first")


def speed_by_meaning(binary: Path, catalog: Catalog, queries: list[str]) -> None:
    with project(binary, repeated(catalog, SIZES[0])) as folder:
        embedding = folder.use_the_model()
        with folder.serve() as session:
            before = session.resident_megabytes()
            replies = [session.search(query) for query in [queries[0], *queries]]
            after = session.resident_megabytes()
    if failed := next((note for reply in replies if (note := fallback(reply.notes))), ""):
        raise SystemExit(failed)
    first, *warm = (reply.seconds * 1000 for reply in replies)
    print(
        f"{SIZES[0]} tools with the model: a warm search, median {median(warm):.1f} ms, "
        f"p95 {quantiles(warm, n=20)[-1]:.1f} ms, most {max(warm):.1f} ms; the first, which loads the model, {first:.0f} ms; "
        f"memory {before:.0f} MB before it and {after:.0f} MB after the last; the refresh that embeds them, {embedding:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--binary", type=Path, default=Path("target/dist/metamcp"))
    parser.add_argument("--minilm", action="store_true", help="also with all-MiniLM-L6-v2, which it downloads")
    parser.add_argument("--only", choices=["quality", "scale"])
    options = parser.parse_args()
    files = sorted(options.data.glob("queries-*.jsonl"))
    if not (files and (options.data / "catalog.json").is_file()):
        parser.error(f"{options.data} needs a catalog.json and a queries-NAME.jsonl")
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}: run `cargo build --profile dist`, or give --binary")
    catalog: Catalog = json.loads((options.data / "catalog.json").read_bytes())
    sets = {path.stem.removeprefix("queries-"): read_queries(path) for path in files}

    if options.only != "scale":
        with project(options.binary, catalog) as folder:
            with folder.serve() as session:
                quality("keywords", session, sets)
            if options.minilm:
                folder.use_the_model()
                with folder.serve() as session:
                    quality("with MiniLM", session, sets)
    if options.only != "quality":
        queries = [query for queries in sets.values() for query, _ in queries]
        scale(options.binary, catalog, queries)
        if options.minilm:
            speed_by_meaning(options.binary, catalog, queries)


if __name__ == "__main__":
    main()
