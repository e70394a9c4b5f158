description: One fault stops all writes, and the outage ends inside its phase, at the edge, after it, and never.
vars:
  control_planes: 1
  fault: {freeze: {node: cp1}, at: 1s, for: 3s}
  edge: 6400ms # About when clients are served again.
  limits: [write_gap < 2s, errors == 0, recovery < 1s]
cluster:
  control_planes: $control_planes
  load_balancer: {template: outage.cfg}
load:
  api:
    requests: {rate: 10/s, objects: 5, mix: {update: 1}, connections: new, timeout: 1s}
phases:
  - {name: inside, for: 11s, checks: $limits, faults: [$fault]}
  - {name: edge, for: $edge, checks: $limits, faults: [$fault]}
  - {name: after, for: 4s, checks: $limits, faults: [$fault]}
  - {name: never, for: 4s, checks: $limits, faults: [reload: {backends: []}, $fault]}
