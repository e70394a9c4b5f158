# Each apiserver listed every etcd member. When one machine was switched off, the others went on sending a third of
# their requests to its member, until a keep-alive failed. The report names no fix. Ours is kubeadm's layout, in which
# each apiserver uses only the member on its own machine.
#
# Report: https://github.com/kubernetes/kubernetes/issues/128812
# Fails: error_rate < 5%
# Cause: member_unreachable
# Fix: --set etcd_servers=https://127.0.0.1:2379
version: 1
name: dead-etcd-member
description: Healthy apiservers stall on a member that has gone.
vars:
  etcd_servers: https://cp1:2379,https://cp2:2379,https://cp3:2379
cluster:
  apiserver:
    args: [--etcd-servers=$etcd_servers]
load:
  api:
    requests: {rate: 20/s, via: cp1, timeout: 2s}
phases:
  - name: off
    for: 5s
    faults:
      - power_off: {node: cp3}
    checks: [error_rate < 5%]
