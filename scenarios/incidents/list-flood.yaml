# A new agent on every node made requests whose cost grew with the cluster. The apiservers were swamped, and the operators
# could not get in to remove it. The postmortem does not say which requests: lists are our reading. Its remedies were to
# block the agent and add apiservers. Ours is priority and fairness, with a level for the agent. Here the lists are
# small and the agents' link is thin, so that they take the apiserver's places and not the host's cores.
#
# Report: https://status.openai.com/incidents/ctrsv3lwd797
# Fails: error_rate{load=operators} < 5%
# Cause: queueing
# Fix: --set fairness=true
version: 1
name: list-flood
description: An agent's lists lock the operators out.
vars:
  fairness: false
cluster:
  control_planes: 1
  apiserver:
    args: [--enable-priority-and-fairness=$fairness, --max-requests-inflight=20, --max-mutating-requests-inflight=20]
setup:
  - apply: files/list-flood/agent.yaml
load:
  operators:
    requests: {rate: 10/s, mix: {get: 1}, objects: 100, size: 100KiB, via: cp1}
  agents:
    informer: {count: 30, resource: configmaps, service_account: default/agent, during: [rollout]}
phases:
  - name: before
    for: 1s
  - name: rollout
    for: 5s
    faults:
      - netem: {from: lb, to: client, rate: 100mbit}
    checks: ["error_rate{load=operators} < 5%"]
