description: Two unrelated faults at once, then a harmless one beside a harmful one, and then none.
load:
  api: {requests: {rate: 30/s, timeout: 3s}}
phases:
  - name: two
    for: 5s
    faults:
      - freeze: {node: cp2, process: apiserver}
      - {partition: {between: [cp3, control-planes], port: peer}, at: 500ms}
  - name: harmless
    for: 5s
    faults:
      - netem: {between: [client, lb], rtt: 1300ms}
      - slow_disk: {node: cp2, fsync: 30ms}
      - {defragment: {node: cp3}, at: 1s}
  - {name: rest, for: 2s}
  - {name: quiet, for: 5s}
