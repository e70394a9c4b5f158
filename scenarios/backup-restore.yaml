# etcd is saved, written to, and put back. That loses the writes in between, which the first check allows; any other
# loss still fails. See what caches do when nothing tells them: --set bump_revision=false
version: 1
name: backup-restore
description: etcd is restored from a snapshot under running apiservers.
vars:
  bump_revision: true
  restart_apiservers: false
load:
  api:
    requests: {rate: 30/s, mix: {update: 5, get: 3, list: 1, create: 1}}
  watches:
    watch: {count: 3}
  caches:
    informer: {count: 3}
phases:
  - name: backup
    for: 4s
    faults:
      - {snapshot: {name: nightly}, at: 1s}
    checks: [errors == 0]
  - name: restore
    for: 10s
    faults:
      - restore: {name: nightly, bump_revision: $bump_revision, restart_apiservers: $restart_apiservers}
    checks: [recovery < 30s, informer.stale < 30s]
checks: ["lost_writes{by=restore} < 200"]
