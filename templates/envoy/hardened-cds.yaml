# The `hardened` preset's cluster: `stock`, with a comment above each line that differs.
resources:
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: kube_apiservers
  connect_timeout: 0.25s
  # Prevents clients being sent to dead backends once fewer than half are healthy, or for 1s after a check has failed.
  common_lb_config: {healthy_panic_threshold: {value: 0}, update_merge_window: 0s}
  # Prevents clients staying on a backend that is marked down, until their pings notice 45s later.
  close_connections_on_host_health_failure: true
  # Prevents the 1025th client being refused.
  circuit_breakers: {thresholds: [{max_connections: 100000, max_pending_requests: 100000}]}
  health_checks:
  - transport_socket_match_criteria: {check: true}
    # Prevents errors in each rollout: /readyz fails as soon as a shutdown begins, /healthz only at the exit.
    http_health_check: {path: /readyz}
    # Prevents new clients going to a dead backend for 4s.
    interval: 0.25s
    # Prevents a backend that has come back waiting for 3s where no client is connected.
    no_traffic_interval: 0.25s
    # Prevents new clients going to a frozen backend for 10s. It still outlasts an election in etcd.
    timeout: 1.5s
    unhealthy_threshold: 2
    healthy_threshold: 1
  transport_socket_matches:
  - name: checks
    match: {check: true}
    transport_socket:
      name: tls
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
  load_assignment:
    cluster_name: kube_apiservers
    endpoints:
    - lb_endpoints:{{ " []" if not servers }}
{%- for server in servers %}
      - endpoint: {address: {socket_address: {address: "{{ server.host }}", port_value: {{ server.port }}}}}
{%- endfor %}
