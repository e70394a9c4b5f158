# etcd takes a write only while most of its members agree. Three members bear the loss of one, and five of two.
# Compare: --set control_planes=5
version: 1
name: etcd-quorum
description: Two etcd members stop at once.
vars:
  control_planes: 3
cluster:
  control_planes: $control_planes
load:
  api:
    requests: {rate: 20/s, via: cp1, timeout: 2s}
phases:
  - name: baseline
    for: 2s
    checks: [errors == 0]
  - name: two-stopped
    for: 5s
    faults:
      - kill: {node: [cp2, cp3], process: etcd}
    checks: [recovery < 30s]
  - name: recovery
    for: 3s
    checks: [errors == 0]
