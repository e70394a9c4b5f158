description: 20 ms is added to the syncs, and then to the client's path. With hook=0.02 it is in the webhook throughout.
vars: {hook: 0}
cluster: {control_planes: 1}
programs:
  guard:
    command: [python3, webhook.py, "${hook}"]
    serves: [{service: default/guard, port: 9443, certs: /tmp/chaos-slow-webhook}]
setup:
  - apply: ../../harness/tests/fixtures/programs/files/webhook.yaml
  - start: guard
load:
  api: {requests: {rate: 5/s, mix: {update: 1}}}
phases:
  - {name: plain, for: 15s}
  - {name: syncs, for: 15s, faults: [slow_disk: {node: cp1, fsync: 20ms}]}
  - {name: path, for: 15s, faults: [netem: {between: [client, lb], rtt: 20ms}]}
