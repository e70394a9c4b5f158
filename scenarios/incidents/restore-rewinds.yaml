# A restore took etcd's revision back. kube-proxy resumed its watch from a revision that was now in the future, the
# apiserver accepted that, and nothing told the client to list again. The fix came to etcd later.
#
# Report: https://github.com/kubernetes/kubernetes/issues/107457
# Fails: informer.stale < 20s
# Cause: apiserver_down or no_quorum
# Fix: --set bump_revision=true
version: 1
name: restore-rewinds
description: After a restore, caches stay wrong.
vars:
  bump_revision: false
cluster:
  control_planes: 1
  load_balancer: {preset: hardened}
load:
  api:
    requests: {rate: 20/s, mix: {create: 1}}
  proxy:
    informer: {}
phases:
  - name: restore
    for: 8s
    faults:
      - sequence:
          - snapshot: {}
          - {restore: {bump_revision: $bump_revision, restart_apiservers: true}, at: 2s}
    checks: [informer.stale < 20s]
checks: ["lost_writes{by=restore} < 200"]
