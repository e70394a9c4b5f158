# A kubelet's connection through a load balancer died with no reset, and it went on using it for 15 minutes, until the
# kernel gave up. Kubernetes first had the kubelet close its connections when a heartbeat failed. Today's fix, for every
# client, is HTTP/2 pings, which take 45s.
#
# Report: https://github.com/kubernetes/kubernetes/issues/48638
# Fails: write_gap < 50s
# Cause: dead_connection
# Fix: --set pings=true
version: 1
name: dead-connection
description: A client keeps a connection that is dead.
vars:
  pings: false
cluster: {control_planes: 1}
load:
  kubelet:
    requests: {rate: 2/s, mix: {update: 1}, objects: 1, timeout: 2s, pings: $pings}
phases:
  - name: dead
    for: 52s
    faults:
      - {drop_connections: {between: [client, lb]}, at: 1s}
    checks: [write_gap < 50s]
