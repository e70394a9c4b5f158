"""For each phase of a run, whether the informer and the real program listed all ConfigMaps. Exits 1 if they differ."""

import json
import sys
from pathlib import Path


def main(run: Path) -> int:
    lists: dict[str, list[int]] = {}
    names: list[str] = []
    current: list[int] = [0, 0]
    for line in (run / "history.jsonl").read_text(encoding="utf-8").splitlines():
        event = json.loads(line)
        if event["event"] == "start":
            names = [phase["name"] for phase in event["scenario"]["phases"]]
        elif event["event"] == "trial":
            current = lists.setdefault(names[event["phase"]], [0, 0])
        elif event["event"] == "sample" and event["verb"] == "list":
            current[0] += event["outcome"] == "ok"
        elif event["event"] == "program_request" and event.get("status") == 200:
            call = event["call"]
            current[1] += (call["verb"], call["resource"]) == ("list", "configmaps") and not call.get("namespace")
    for phase, (ours, real) in lists.items():
        print(f"        {phase}: the informer listed {ours} times, and client-go {real}")
    agree = all(bool(ours) == bool(real) for ours, real in lists.values())
    return 0 if agree and any(real for _, real in lists.values()) else 1


sys.exit(main(Path(sys.argv[1])))
