# Runs with one known cause each, which is the name without its number. `causes.py` plays and scores them.
# The rules were tuned on other sizes, targets and loads, so do not tune them on these.
name: leader_change-1
environment: {peer_rtt: 80ms}
load: {api: {requests: {rate: 70/s, mix: {patch: 1}, timeout: 4s}}}
phases: [{for: 3s, faults: [{move_leader: {to: cp3}, at: 1s}]}]
---
name: leader_change-2
cluster: {control_planes: 2, etcd: {external: 3}}
load: {api: {requests: {rate: 35/s, mix: {create: 2, delete: 1}, timeout: 4s}}}
phases: [{for: 4s, faults: [{kill: {node: leader}, at: 1s}]}]
---
name: leader_change-3
load: {api: {requests: {rate: 30/s, via: cp3, mix: {update: 1}, timeout: 5s}}}
phases: [{for: 5s, faults: [{partition: {between: [leader, followers], port: peer}, at: 1s}]}]
---
name: no_quorum-1
load: {api: {requests: {rate: 12/s, timeout: 4s, clients: 6}}}
phases: [{for: 7s, faults: [{freeze: {node: [cp1, cp3], process: etcd}, at: 1s}]}]
---
name: no_quorum-2
cluster: {control_planes: 1, etcd: {external: 3}, load_balancer: {preset: hardened}}
load: {api: {requests: {rate: 15/s, connections: new, timeout: 2s}}}
phases: [{for: 7s, faults: [{power_off: {node: [etcd2, etcd3]}, at: 1s}]}]
---
name: member_unreachable-1
load: {api: {requests: {rate: 33/s, mix: {get: 2, patch: 1}, timeout: 1500ms}}}
phases: [{for: 5s, faults: [{freeze: {node: cp3, process: etcd}, at: 1s}]}]
---
name: member_unreachable-2
cluster: {control_planes: 1, etcd: {external: 3}}
load: {api: {requests: {rate: 25/s, timeout: 2s}}}
phases: [{for: 5s, faults: [{partition: {between: [cp1, etcd2]}, at: 1s}]}]
---
name: slow_disk-1
cluster: {control_planes: 1}
load: {api: {requests: {rate: 8/s, mix: {create: 1}}}}
phases: [{for: 6s, faults: [{slow_disk: {node: cp1, fsync: 900ms}, at: 1s}]}]
---
name: slow_disk-2
load: {api: {requests: {rate: 15/s, mix: {patch: 3, list: 1}, timeout: 6s}}}
phases: [{for: 6s, faults: [{slow_disk: {node: leader, fsync: 3s}, at: 1s}]}]
---
name: defragment-1
cluster: {control_planes: 1}
load:
  ballast: {requests: {rate: 1/s, mix: {get: 1}, objects: 260, size: 700KiB, during: [calm]}}
  api: {requests: {rate: 60/s, mix: {patch: 1}, timeout: 120ms, during: [rewrite]}}
phases: [{name: calm, for: 3s}, {name: rewrite, for: 3s, faults: [{defragment: {node: cp1}, at: 1s}]}]
---
name: defragment-2
cluster: {control_planes: 1, etcd: {external: 1}}
load:
  ballast: {requests: {rate: 1/s, mix: {get: 1}, objects: 400, size: 600KiB, during: [calm]}}
  api: {requests: {rate: 30/s, mix: {get: 1}, timeout: 150ms, during: [rewrite]}}
phases: [{name: calm, for: 3s}, {name: rewrite, for: 3s, faults: [{run: {node: etcd1, command: [etcdctl, defrag]}, at: 1s}]}]
---
name: quota-1
cluster: {control_planes: 1, etcd: {args: [--quota-backend-bytes=9000000]}}
load: {api: {requests: {rate: 25/s, mix: {update: 1}, objects: 4, size: 200KiB}}}
phases: [{for: 5s}]
---
name: quota-2
cluster: {control_planes: 2, etcd: {external: 1, args: [--quota-backend-bytes=20000000]}}
load: {api: {requests: {rate: 16/s, mix: {create: 3, get: 1}, objects: 2, size: 600KiB}}}
phases: [{for: 5s}]
---
name: peer_network-1
load: {api: {requests: {rate: 12/s, via: cp2, mix: {update: 1}, objects: 200}}}
phases: [{for: 6s, faults: [{netem: {between: [cp2, control-planes], port: peer, rtt: 640ms, jitter: 20ms}, at: 1s}]}]
---
name: peer_network-2
cluster: {control_planes: 1, etcd: {external: 3}}
load: {api: {requests: {rate: 30/s, timeout: 4s}}}
phases: [{for: 7s, faults: [{netem: {between: etcd-members, loss: 40%, rtt: 10ms}, at: 1s}]}]
---
name: peer_network-3
load: {api: {requests: {rate: 10/s, mix: {update: 1}, objects: 10, size: 100KiB, timeout: 4s}}}
phases: [{for: 6s, faults: [{netem: {between: control-planes, port: peer, rate: 4mbit}, at: 1s}]}]
---
name: client_network-1
cluster: {control_planes: 1, ip_family: ipv6}
load: {api: {requests: {rate: 7/s, connections: new}}}
phases: [{for: 5s, faults: [{netem: {between: [client, lb], rtt: 450ms}, at: 1s}]}]
---
name: client_network-2
cluster: {control_planes: 2, etcd: {external: 1}}
load: {api: {requests: {rate: 30/s, timeout: 2s}}}
phases: [{for: 5s, faults: [{partition: {between: [lb, cp2]}, at: 1s}]}]
---
name: client_network-3
cluster: {control_planes: 1}
load: {api: {requests: {rate: 15/s, via: cp1, http: 1.1, timeout: 4s}}}
phases: [{for: 6s, faults: [{netem: {from: cp1, to: client, loss: 55%}, at: 1s}]}]
---
name: dead_connection-1
cluster: {control_planes: 1, load_balancer: {kind: nginx}}
load: {api: {requests: {rate: 6/s, timeout: 1500ms}}}
phases: [{for: 4s, faults: [{drop_connections: {between: [client, lb]}, at: 1s}]}]
---
name: dead_connection-2
cluster: {control_planes: 2, etcd: {external: 1}}
load: {api: {requests: {rate: 40/s, mix: {get: 1}, timeout: 1s}}}
phases: [{for: 4s, faults: [{drop_connections: {between: [lb, cp2]}, at: 1s}]}]
---
name: apiserver_down-1
cluster: {load_balancer: {preset: hardened}}
load: {api: {requests: {rate: 45/s, timeout: 2s}}}
phases: [{for: 4s, faults: [{power_off: {node: cp3}, at: 1s}]}]
---
name: apiserver_down-2
cluster: {control_planes: 1, load_balancer: {kind: nginx}}
load: {api: {requests: {rate: 9/s, mix: {list: 1}}}}
phases: [{for: 3s, faults: [{restart: {node: cp1, process: apiserver, grace: 2s}, at: 1s}]}]
---
name: apiserver_down-3
cluster: {control_planes: 1}
load: {controller: {lease: {duration: 6s, renew_deadline: 4s, retry: 500ms}}}
phases: [{for: 7s, faults: [{freeze: {node: cp1, process: apiserver}, at: 1s}]}]
---
name: backend_down-1
cluster: {control_planes: 2, etcd: {external: 1}, load_balancer: {preset: hardened}}
load: {api: {requests: {rate: 14/s, connections: new}}}
phases: [{for: 5s, faults: [{reload: {weights: {cp1: 0, cp2: 0}}, at: 1s}, {reload: {weights: {cp1: 1, cp2: 1}}, at: 4s}]}]
---
name: backend_down-2
cluster: {control_planes: 3, etcd: {external: 1}}
load: {api: {requests: {rate: 22/s, connections: new, http: 1.1, mix: {patch: 1}}}}
phases: [{for: 5s, faults: [{reload: {backends: [cp2], weights: {cp2: 0}}, at: 1s}, {reload: {weights: {cp2: 5}}, at: 3s}]}]
---
name: health_check-1
cluster: {control_planes: 2, etcd: {external: 1}, load_balancer: {preset: hardened}}
load: {api: {requests: {rate: 18/s, connections: new}}}
phases: [{for: 5s, faults: [{reload: {append: "  http-check expect status 204"}, at: 1s}, {reload: {append: ""}, at: 4s}]}]
---
name: health_check-2
cluster:
  control_planes: 2
  etcd: {external: 1}
  apiserver: {args: [--shutdown-delay-duration=5s]}
  load_balancer: {append: "  option httpchk GET /livez"}
load: {api: {requests: {rate: 16/s, connections: new, mix: {get: 1}}}}
phases: [{for: 12s, faults: [{kill: {node: cp1, process: apiserver, signal: TERM}, at: 1s}]}]
---
name: lb_limit-1
vars: {maxconn: 8}
cluster: {control_planes: 1, load_balancer: {template: ../../scenarios/incidents/files/lb-connection-limit/haproxy.cfg}}
load:
  watches: {watch: {count: 12, stagger: 150ms, idle: true}}
  api: {requests: {rate: 6/s, connections: new, timeout: 1500ms}}
phases: [{for: 5s}]
---
name: lb_limit-2
cluster: {control_planes: 1, load_balancer: {append: "  server small cp1:6443 maxconn 2\n  use-server small if TRUE"}}
load:
  watches: {watch: {count: 3, stagger: 400ms, idle: true}}
  api: {requests: {rate: 5/s, connections: new, timeout: 2s}}
phases: [{for: 5s}]
---
name: lb_down-1
cluster: {control_planes: 1, load_balancer: {replicas: 2}}
load: {api: {requests: {rate: 25/s, connections: new, timeout: 2s}}}
phases: [{for: 6s, faults: [{power_off: {node: vip-holder}, at: 1s}]}]
---
name: lb_down-2
cluster: {control_planes: 1, load_balancer: {kind: nginx, on: client}}
load: {api: {requests: {rate: 11/s, timeout: 1500ms}}}
phases: [{for: 4s, faults: [{freeze: {node: lb}, at: 1s}]}]
---
name: queueing-1
cluster:
  control_planes: 1
  apiserver: {args: [--enable-priority-and-fairness=false, --max-mutating-requests-inflight=1]}
environment: {fsync: 40ms}
load: {api: {requests: {rate: 45/s, mix: {patch: 1}}}}
phases: [{for: 4s}]
---
name: queueing-2
cluster: {control_planes: 1, etcd: {external: 1}, apiserver: {args: [--max-requests-inflight=4, --max-mutating-requests-inflight=2]}}
load: {api: {requests: {rate: 50/s, mix: {get: 1}, timeout: 3s}}}
phases: [{for: 5s, faults: [{netem: {between: [cp1, etcd1], rtt: 40ms}, at: 1s}]}]
---
name: webhook-1
cluster: {control_planes: 1}
programs:
  guard:
    command: [python3, webhook.py, "1.4"]
    serves: [{service: default/guard, port: 9443, certs: /tmp/chaos-slow-webhook}]
setup: [{apply: ../../harness/tests/fixtures/programs/files/webhook.yaml}, {start: guard}]
load: {api: {requests: {rate: 4/s, mix: {create: 1}, objects: 1}}}
phases: [{for: 4s}]
---
name: webhook-2
cluster: {control_planes: 2, etcd: {external: 1}}
programs:
  guard:
    command: [python3, webhook.py, "0"]
    serves: [{service: default/guard, port: 9443, certs: /tmp/chaos-slow-webhook}]
setup: [{apply: ../../harness/tests/fixtures/programs/files/webhook.yaml}, {start: guard}]
load: {api: {requests: {rate: 14/s, objects: 10, timeout: 2s}}}
phases: [{for: 5s, faults: [{partition: {between: [guard, control-planes]}, at: 1s}]}]
---
name: certificate-1
cluster: {control_planes: 2, etcd: {external: 1}}
load: {api: {requests: {rate: 13/s}}}
phases: [{for: 4s, faults: [{expire: {certificate: client}, at: 1s}]}]
---
name: certificate-2
load: {api: {requests: {rate: 12/s, connections: new, mix: {get: 1}}}}
phases: [{for: 4s, faults: [{expire: {certificate: apiserver, node: cp2}, at: 1s}]}]
---
name: overload-1
load: {api: {requests: {rate: 700/s, mix: {patch: 1}, objects: 300, timeout: 2s}}}
phases: [{for: 4s}]
---
name: overload-2
cluster: {control_planes: 1}
load: {api: {requests: {rate: 120/s, mix: {list: 1}, objects: 1500, timeout: 4s}}}
phases: [{for: 4s}]
