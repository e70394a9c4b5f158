# The machine of a policy webhook went away. The webhook failed open, but only after its timeout of 5s, and client-go
# gives up each try to renew a lease after 5s. Here nothing serves the webhook: it is refused at once, which is
# harmless, until its packets vanish.
#
# Report: https://github.com/open-policy-agent/gatekeeper/issues/870
# Fails: lease.lost == 0
# Cause: webhook
# Fix: --set timeout=3s
version: 1
name: webhook-eats-lease
description: Controllers lose their leases, though the webhook fails open.
vars:
  timeout: 5s
cluster: {control_planes: 1}
setup:
  - apply: files/webhook-eats-lease/$timeout.yaml
load:
  controller:
    lease: {}
phases:
  - name: silent
    for: 14s
    faults:
      - partition: {between: [cp1, lb], port: 9443}
    checks: [lease.lost == 0]
