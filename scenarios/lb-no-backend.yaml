# A reload that leaves no server to use is valid, and clients that are connected notice nothing. Each new one is cut off.
# Compare: --set weight=1
version: 1
name: lb-no-backend
description: A reload drains the last apiserver.
vars:
  weight: 0
cluster: {control_planes: 1}
load:
  kept:
    requests: {rate: 10/s}
  new:
    requests: {rate: 10/s, connections: new}
phases:
  - name: drained
    for: 4s
    faults:
      - {reload: {weights: {cp1: $weight}}, at: 1s}
      - {reload: {weights: {cp1: 1}}, at: 3s}
    checks: ["errors{load=kept} == 0"]
  - name: recovery
    for: 2s
    checks: [errors == 0]
