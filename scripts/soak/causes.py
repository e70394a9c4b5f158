"""Scores the causes that runs name. Usage: causes.py CHAOS OUT stagings|incidents

Each run is judged again with its faults taken out of its history, and its largest episode is held to what was staged.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from operator import itemgetter
from pathlib import Path

HERE = Path(__file__).resolve().parent
FAULT_EVENTS = {"fault", "injected", "healing", "healed"}


def stagings(out: Path) -> list[tuple[Path, list[str]]]:
    """Each scenario, with the causes that are right for it."""
    found = []
    for text in (HERE / "stagings.yaml").read_text().split("\n---\n"):
        name = re.findall(r"^name: (.+)$", text, re.MULTILINE)[0]
        file = out / f"{name}.yaml"
        file.write_text(f"{text}\ndir: {json.dumps(str(HERE))}\n")
        found.append((file, [name.split("-")[0]]))
    return found


def incidents() -> list[tuple[Path, list[str]]]:
    files = sorted((HERE.parents[1] / "scenarios/incidents").glob("*.yaml"))
    headers = [(file, re.findall(r"^# Cause: (.+)$", file.read_text(), re.MULTILINE)) for file in files]
    return [(file, causes[0].split(" or ")) for file, causes in headers if causes]


def blind(history: Path) -> str:
    start, *events = map(json.loads, history.read_text().splitlines())
    start["scenario"].pop("environment", None)
    for phase in start["scenario"]["phases"]:
        phase.pop("faults", None)
    kept = [start, *(event for event in events if event["event"] not in FAULT_EVENTS)]
    return "".join(json.dumps(event) + "\n" for event in kept)


def named(chaos: str, scenario: Path, run: Path) -> str:
    """The cause of the largest episode."""
    if not run.exists():
        with open(f"{run}.log", "w") as log:
            subprocess.run([chaos, "run", scenario, "--out", run], stdout=log, stderr=log, check=False)
    history = run / "blind/history.jsonl"
    history.parent.mkdir(exist_ok=True)
    history.write_text(blind(run / "history.jsonl"))
    reports = [subprocess.run([chaos, "report", "--json", at], capture_output=True, check=False) for at in (run, history)]
    whole, without_faults = (json.loads(report.stdout)["episodes"] for report in reports)
    if whole != without_faults:
        return "(it depends on the faults)"
    return str(max(whole, key=itemgetter("requests"))["cause"]) if whole else "(no episode)"


def main(chaos: str, folder: str, which: str) -> bool:
    out = Path(folder)
    out.mkdir(parents=True, exist_ok=True)
    scores: Counter[str] = Counter()
    for scenario, right in stagings(out) if which == "stagings" else incidents():
        cause = named(chaos, scenario, out / scenario.stem)
        score = "right" if cause in right else "unknown" if cause in ("unknown", "(no episode)") else "wrong"
        scores[score] += 1
        print(f"{score:8}{scenario.stem:30}{cause}", flush=True)
    print(f"of {scores.total()} {which}: {scores['right']} right, {scores['wrong']} wrong")
    least_right, most_wrong = (0.9, 1) if which == "stagings" else (0.8, 0)
    return scores["right"] >= least_right * scores.total() and scores["wrong"] <= most_wrong


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
