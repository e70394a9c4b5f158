# A control plane was cut off, and each worker's own nginx kept its kubelet on that one: nginx checks no backend, and each
# retry kept the connection from timing out. The report names no fix. Ours has the worker's kernel give up on a
# connection after a few unanswered retransmissions, and not after 15 minutes. Pings would do it in 45s.
#
# Report: https://github.com/kubernetes-sigs/kubespray/issues/2150
# Fails: errors == 0
# Cause: apiserver_down
# Fix: --set tcp_retries2=3
version: 1
name: nginx-keeps-dead-node
description: Nodes stay on an apiserver that has vanished.
vars:
  tcp_retries2: 15
cluster:
  control_planes: 2
  etcd: {external: 1}
  load_balancer: {kind: nginx, on: client}
setup:
  - run: [sh, -c, "echo $tcp_retries2 > /proc/sys/net/ipv4/tcp_retries2"]
load:
  kubelets:
    requests: {rate: 10/s, timeout: 3s, pings: false}
phases:
  - name: vanishes
    for: 7s
    faults:
      - power_off: {node: cp2, for_good: true}
  - name: later
    for: 5s
    checks: [errors == 0]
