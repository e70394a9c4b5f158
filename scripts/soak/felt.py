"""Holds a run of outage.yaml to what its client felt, worked out from the requests alone.

Prints a line for each check. Exits 1 if a figure is milder than that, or a broken limit did not fail.
"""

import itertools
import json
import math
import sys
from pathlib import Path

LIMITS = {"write_gap < 2s": 2.0, "errors == 0": 0.5, "recovery < 1s": 1.0}
# The wait for the next request is no outage.
SLACK = 0.15
PHASES = ("inside", "edge", "after", "never")
HEALING = 4.0


def main(run: Path) -> int:
    events = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    summary = json.loads((run / "summary.json").read_text())
    requests = [event for event in events if event["event"] == "request"]
    edges = [event["t"] for event in events if event["event"] in ("trial", "load_stopped")]
    times_up = [event["t"] for event in events if event["event"] == "settling"]
    served = sorted([edges[0], math.inf, *(request["t"] for request in requests if request["outcome"] == "ok")])
    wrong = 0
    for phase, (start, end), time_up in zip(PHASES, itertools.pairwise(edges), times_up, strict=True):
        healed = start + HEALING
        back = min(time for time in served if time >= healed)
        print(f"{phase}: the outage ended {back - time_up:+.1f} s from the phase's end")
        felt = {
            "write_gap < 2s": max(min(b, end) - a for a, b in itertools.pairwise(served) if b > start and a < end),
            "errors == 0": sum(one["outcome"] != "ok" and start <= one["due"] < healed for one in requests),
            "recovery < 1s": back - healed,
        }
        for check in (check for check in summary["checks"] if check["phase"] == phase):
            truth = felt[check["check"]] - SLACK
            figure = math.inf if check["unbounded"] else check["value"] or 0
            is_right = figure >= truth and (truth < LIMITS[check["check"]] or check["verdict"] == "fail")
            wrong += not is_right
            mark = "" if is_right else "  WRONG"
            print(f"  {check['check']:16}felt {truth + SLACK:6.1f}  judged {figure:6.1f}  {check['verdict']}{mark}")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
