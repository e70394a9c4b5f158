# kind's load balancer took all of a machine's memory as it started. Its boot file had no `maxconn`, so HAProxy sized
# itself by the descriptor limit, which some hosts set to a billion. The run projects that from far smaller starts.
# HAProxy from 2.8.11 and 3.0.4 stops at about 65 MiB, which the check below still notices.
#
# Report: https://github.com/kubernetes-sigs/kind/issues/2954
# Fails: lb.projected_memory < 48MiB
# Fix: --set maxconn=1000
version: 1
name: lb-boot-memory
description: The load balancer takes all memory as it starts, on hosts with a huge descriptor limit.
vars:
  maxconn: none
cluster:
  control_planes: 1
  load_balancer: {boot: files/lb-boot-memory/stub.cfg}
load:
  api:
    requests: {rate: 20/s}
phases:
  - name: serving
    for: 2s
    checks: [errors == 0]
checks: [lb.projected_memory < 48MiB]
