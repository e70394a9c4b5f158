description: The default load on one control plane, for trials of `chaos ab`.
vars: {rtt: 0ms, rate: 100/s, observe: true}
cluster: {control_planes: 1}
environment: {client_rtt: $rtt}
load: {api: {requests: {rate: $rate}}}
observe: $observe
phases:
  - {name: steady, for: 15s}
