# A bad line card lost packets above 1000 bytes between two control planes. One member fell behind, and all that its
# apiserver was asked hung, but that passed its health check, which did not go through etcd's quorum. Kubernetes made
# the check read a key. No apiserver of today has the old check, so here the load balancer leaves etcd out of it.
#
# Report: https://github.com/kubernetes/kubernetes/issues/72796
# Fails: error_rate < 20%
# Cause: peer_network
# Fix: --set check=/healthz
version: 1
name: large-packets-lost
description: Health checks pass, and real requests hang.
vars:
  check: /healthz?exclude=etcd
cluster:
  load_balancer: {preset: hardened, append: "  option httpchk GET $check"}
load:
  new:
    requests: {rate: 10/s, connections: new, size: 2KiB, timeout: 2s}
phases:
  - name: lost
    for: 15s
    faults:
      # cp1 leads.
      - netem: {between: [cp1, cp3], larger_than: 1000B, loss: 100%}
    checks: [error_rate < 20%]
