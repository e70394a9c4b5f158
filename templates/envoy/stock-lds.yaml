# The `stock` preset's listener: behaves as that of the Envoy which kind puts in front of a cluster.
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
