# etcd's leadership flapped on slow disks. A leader that waits for a sync sends no heartbeats, so a sync that outlasts
# the election timeout deposes it. The fix has a price: a leader that has really died is replaced that much later.
#
# Report: https://github.com/etcd-io/etcd/issues/7970
# Fails: etcd.leader_changes == 0
# Cause: slow_disk
# Fix: --set election_timeout=7000
version: 1
name: slow-disk-elections
description: Leadership flaps when the leader's disk stalls.
vars:
  # Milliseconds.
  election_timeout: 1000
cluster:
  etcd:
    args: [--election-timeout=$election_timeout]
load:
  api:
    requests: {rate: 10/s}
phases:
  - name: stalls
    for: 4s
    faults:
      - slow_disk: {node: leader, fsync: 2500ms}
    checks: [etcd.leader_changes == 0]
