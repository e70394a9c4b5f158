# A worked example of testing your own program. `chaos init my-controller` copies it, with its files.
# The controller needs python3. Make its check fail: --set rtt=400ms
# It also has a bug, which `chaos hunt` finds.
version: 1
name: my-controller
description: How long a small controller takes to act, as the control planes move apart and when it is killed.
vars:
  rtt: 50ms
  objective: 500ms
programs:
  operator:
    command: [python3, files/my-controller/controller.py]
    service_account: widgets/controller
    ready: {line: watching widgets}
setup:
  - apply: files/my-controller/install.yaml
  - apply: files/my-controller/widget.yaml
    count: 200
load:
  # People editing widgets. Each edit is timed until the controller has acted on it.
  edits:
    converge:
      resource: files/my-controller/widget.yaml
      rate: 10/s
      objects: 20
      change: spec.colour
      until: status.colour
phases:
  - name: near
    for: 5s
  - name: far
    for: 5s
    faults:
      - netem: {between: control-planes, port: peer, rtt: $rtt}
    checks: ["latency.p90{load=edits} < $objective", "errors{program=operator} == 0"]
  - name: killed
    for: 4s
    faults:
      - {kill: {node: operator}, at: 1s, for: 1s}
    checks: ["latency.max{load=edits} < 10s"]
checks: [program.restarts == 0]
# What `chaos hunt` plays, in place of the load and the phases.
workload:
  - apply: files/my-controller/sign.yaml
  - wait: {resource: widgets/widgets/sign, until: status.colour == red}
  - patch: {resource: widgets/widgets/sign, with: {spec: {colour: blue}}}
  - wait: {resource: widgets/widgets/sign, until: status.colour == blue}
  - delete: files/my-controller/sign.yaml
