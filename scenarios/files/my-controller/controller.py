"""A very small controller: it copies each Widget's spec.colour to its status, and gives a Widget that has
spec.text a ConfigMap with that text.

It finds the API as any pod does, and would run in a real cluster as it is. `publish` has a bug, for `chaos hunt` to find.
"""

import json
import os
import ssl
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ACCOUNT: Path = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TLS: ssl.SSLContext = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
NAMESPACE: str = os.environ["POD_NAMESPACE"]
WIDGETS: str = f"/apis/example.com/v1/namespaces/{NAMESPACE}/widgets"
TRIES: int = 100


def call(method: str, path: str, body: Any = None, timeout: float = 10) -> Any:
    token = (ACCOUNT / "token").read_text(encoding="utf-8")
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    request = urllib.request.Request(
        "https://kubernetes.default.svc" + path,
        data=json.dumps(body).encode() if body else None,
        method=method,
        headers={"Authorization": f"Bearer {token}", "Content-Type": kind},
    )
    return urllib.request.urlopen(request, context=TLS, timeout=timeout)


def set_status(widget: Any, status: dict[str, Any]) -> None:
    call("PATCH", f"{WIDGETS}/{widget['metadata']['name']}/status", {"status": status}).read()


def create_config_map(widget: Any) -> None:
    name = widget["metadata"]["name"]
    owner = {"apiVersion": "example.com/v1", "kind": "Widget", "name": name, "uid": widget["metadata"]["uid"]}
    config_map = {"metadata": {"name": name, "ownerReferences": [owner]}, "data": {"text": widget["spec"]["text"]}}
    try:
        call("POST", f"/api/v1/namespaces/{NAMESPACE}/configmaps", config_map).read()
    except urllib.error.HTTPError as error:
        if error.code != 409:
            raise


def publish(widget: Any) -> None:
    print("publishing", widget["metadata"]["name"], flush=True)
    set_status(widget, {"published": True})
    create_config_map(widget)


def reconcile(widget: Any) -> None:
    """Should the widget have changed meanwhile, a write's own event brings it here again."""
    spec, status = widget["spec"], widget.get("status", {})
    for _ in range(TRIES):
        try:
            if "text" in spec and not status.get("published"):
                publish(widget)
            elif spec["colour"] != status.get("colour"):
                set_status(widget, {"colour": spec["colour"]})
            return
        except OSError as error:
            print(f"cannot reconcile {widget['metadata']['name']}:", error, flush=True)
            time.sleep(1)


def main() -> None:
    with ThreadPoolExecutor(max_workers=32) as workers:
        for _ in range(TRIES):
            try:
                # A watch with no resourceVersion begins with every widget that there is.
                events = call("GET", f"{WIDGETS}?watch=1", timeout=600)
                print("watching widgets", flush=True)
                for line in events:
                    event = json.loads(line)
                    if event["type"] in ("ADDED", "MODIFIED"):
                        workers.submit(reconcile, event["object"])
            except (OSError, ValueError) as error:
                print("the watch ended:", error, flush=True)
            time.sleep(1)
    raise SystemExit("the watch ended too often")


if __name__ == "__main__":
    main()
