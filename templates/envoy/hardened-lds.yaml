# The `hardened` preset's listener: `stock`, with a comment above each line that differs.
resources:
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: listener_apiserver
  address:
    socket_address: {address: "{{ "::" if ipv6 else "0.0.0.0" }}", port_value: {{ port }}}
  filter_chains:
  - filters:
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        stat_prefix: ingress_tcp
        cluster: kube_apiservers
        # Prevents a refused connection failing the client while another backend would take it.
        max_connect_attempts: 3
        # Prevents a quiet watch, exec or port-forward being cut after 1h.
        idle_timeout: 14400s
