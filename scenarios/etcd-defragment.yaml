# A member serves nothing while it rewrites its database. The lab's disks are memory, so that is over within a second,
# and the client here waits less than that. Compare: --set node=cp3, a member that this client's apiserver does not use.
version: 1
name: etcd-defragment
description: A member with a large database is defragmented while it has clients.
vars:
  node: cp2
load:
  ballast:
    requests: {rate: 1/s, mix: {get: 1}, objects: 150, size: 900KiB, via: cp1, during: [baseline]}
  api:
    requests: {rate: 40/s, via: cp2, timeout: 200ms}
phases:
  - name: baseline
    for: 3s
  - name: defragment
    for: 4s
    faults:
      - {defragment: {node: $node}, at: 1s}
    checks: [write_gap < 10s]
