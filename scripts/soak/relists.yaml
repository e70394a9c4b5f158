description: The informer load beside a real client-go program. Each must list again after the same faults.
cluster:
  control_planes: 1
  load_balancer: {preset: hardened}
programs:
  kcm:
    command:
      - kube-controller-manager
      - --kubeconfig=$(KUBECONFIG)
      - --controllers=root-ca-certificate-publisher-controller
      - --leader-elect=false
      - --feature-gates=WatchListClient=false
load:
  # So that no watch of ConfigMaps is idle.
  api: {requests: {rate: 5/s, objects: 5}}
  caches: {informer: {resource: configmaps}}
phases:
  # Each relist doubles the backoff before the next, so the later phases are long.
  - {name: calm, for: 3s}
  - {name: etcd-frozen, for: 5s, faults: [{freeze: {node: cp1, process: etcd}, for: 1s}]}
  - name: restarted
    for: 20s
    faults:
      - sequence:
          - kill: {node: cp1, process: apiserver}
          - run: {node: cp1, command: [etcdctl, put, the-revision, moves-on]}
        for: 1s
  - {name: restored, for: 20s, faults: [sequence: [snapshot: {}, restore: {bump_revision: true}]]}
  - {name: silent, for: 75s, faults: [drop_connections: {between: [[client, kcm], lb]}]}
  - {name: lb-killed, for: 30s, faults: [{kill: {node: lb}, for: 1s}]}
checks: ["lost_writes{by=restore} < 100"]
