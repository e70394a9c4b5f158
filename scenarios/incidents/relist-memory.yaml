# A controller ran on every node, and each copy kept all pods. After a restart of the apiserver they all listed at once,
# and it was killed for its memory, again and again. The controller became a Deployment of two. Since 1.33 the apiserver
# encodes a list bit by bit, so here it runs as 1.32 did.
#
# Report: https://github.com/openshift/multus-admission-controller/issues/40
# Fails: apiserver.crashes == 0
# Cause: apiserver_down
# Fix: --set copies=2
version: 1
name: relist-memory
description: A restarted apiserver is swamped by lists, and its memory spikes.
vars:
  copies: 60
cluster:
  control_planes: 1
  apiserver:
    args: [--emulated-version=1.32]
    memory_limit: 700MiB
  load_balancer: {preset: hardened}
load:
  pods:
    requests: {rate: 2/s, mix: {patch: 1}, objects: 100, size: 100KiB}
  controllers:
    informer: {count: $copies}
phases:
  - name: before
    for: 1s
  - name: restart
    for: 12s
    faults:
      - restart: {node: cp1, process: apiserver, grace: 1s}
