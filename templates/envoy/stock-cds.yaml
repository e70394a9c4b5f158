# The `stock` preset's cluster: behaves as that of the Envoy which kind puts in front of a cluster.
resources:
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: kube_apiservers
  connect_timeout: 0.25s
  health_checks:
  - transport_socket_match_criteria: {check: true}
    http_health_check: {path: /healthz}
    interval: 2s
    no_traffic_interval: 3s
    timeout: 3s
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
