# A controller exited with "leader election lost" whenever etcd lost its leader. A write that is on its way to a dead
# leader hangs for 7s, so the renew deadline must outlast the election and one request that is given up.
#
# Report: https://github.com/kubernetes-sigs/controller-runtime/issues/3027
# Fails: lease.lost == 0
# Cause: leader_change
# Fix: --set renew_deadline=10s
version: 1
name: lost-lease
description: A controller exits with "leader election lost".
vars:
  renew_deadline: 1s
environment: {peer_rtt: 50ms}
load:
  controller:
    # Through a node that stays well, since cp1 leads at first.
    lease: {duration: 15s, renew_deadline: $renew_deadline, retry: 250ms, via: cp2}
phases:
  - name: election
    for: 12s
    faults:
      - freeze: {node: leader, process: etcd}
        at: 1s
        for: 4s
    checks: [lease.lost == 0]
