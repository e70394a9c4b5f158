"""Prints, from the runs of lb-failover in a folder, a table of the requests that failed in each phase."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

LOADS = ("kept", "new")


def losses(history: Path) -> tuple[tuple[str, str], list[str], Counter[tuple[int, str]]]:
    """A run's kind and preset, its phases, and its failures by phase and load."""
    events = [json.loads(line) for line in history.read_text().splitlines()]
    scenario = events[0]["scenario"]
    starts = [event["t"] for event in events if event["event"] == "trial"]
    failed = Counter(
        (sum(start <= event["due"] for start in starts) - 1, event["load"])
        for event in events
        if event["event"] == "request" and event["outcome"] != "ok"
    )
    point = (scenario["vars"]["kind"], scenario["vars"]["preset"])
    return point, [phase["name"] for phase in scenario["phases"]], failed


def main() -> None:
    runs: defaultdict[tuple[str, str], list[Counter[tuple[int, str]]]] = defaultdict(list)
    phases: list[str] = []
    for history in sorted(Path(sys.argv[1]).rglob("history.jsonl")):
        point, phases, failed = losses(history)
        runs[point].append(failed)
    print(f"| kind | preset | {' | '.join(phases)} |\n|---|---|{'--:|' * len(phases)}")
    for (kind, preset), counts in runs.items():
        cells = (
            " / ".join(f"{median(count[phase, load] for count in counts):.0f}" for load in LOADS)
            for phase in range(len(phases))
        )
        print(f"| {kind} | `{preset}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
