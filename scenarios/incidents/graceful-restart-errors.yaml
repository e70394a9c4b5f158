# Each rollout of the apiservers brought errors. An apiserver that is asked to stop fails /readyz at once and serves on
# for its shutdown delay, but the load balancer checked /healthz, which is green until the process has gone.
#
# Report: https://github.com/openshift/machine-config-operator/pull/1724
# Fails: errors == 0
# Cause: health_check
# Fix: --set check=/readyz
version: 1
name: graceful-restart-errors
description: Each rollout of the apiservers brings errors.
vars:
  check: /healthz
cluster:
  control_planes: 2
  apiserver:
    args: [--shutdown-delay-duration=8s]
  load_balancer:
    # The preset ends inside its backend, so this replaces that backend's check.
    append: "  option httpchk GET $check"
load:
  new:
    requests: {rate: 10/s, connections: new}
phases:
  - name: rollout
    for: 15s
    faults:
      - kill: {node: cp2, process: apiserver, signal: TERM}
    checks: [errors == 0]
