#!/usr/bin/env bash
# Runs real users' files, unchanged, from the folder given: the load balancers and the keepalived of RKE2,
# kubeadm, kubespray and kind, kind's old boot file and a kind cluster.
set -euo pipefail

chaos=$(realpath "${CHAOS:-$(command -v chaos)}")
files=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# expect CODE SCENARIO TEXT...
expect() {
  local code=0 text
  echo "$2" >s.yaml
  "$chaos" run s.yaml >printed 2>&1 || code=$?
  for text in "${@:3}"; do
    if [ "$code" != "$1" ] || ! tr -s ' \n' ' ' <printed | grep -F -- "$text" >/dev/null; then
      cat s.yaml printed
      echo "expected exit code $1 and \"$text\", and got $code" >&2
      exit 1
    fi
  done
  echo "ok: $3"
}

rke2() {
  echo "cluster:
  kind_config: $files/kind-cluster-full-ha.yaml
  load_balancer: {template: $files/rke2-main-cluster-template.yaml}
  services: [{port: $1, tls: true, status: 403}]
load: {api: {requests: {rate: 30/s}}, join: {probe: {port: 9345, tls: true, expect: 403}}}
phases: [{for: 3s, faults: [{reload: {}, every: 1s}]}]
checks: ['errors{load=api} == 0', 'errors{load=join} == 0']"
}
expect 0 "$(rke2 9345)" "3 reloads worked" "on 3 control planes"
expect 1 "$(rke2 9346)" "fail (whole run) errors{load=join} == 0" "pass (whole run) errors{load=api} == 0"

# HAProxy 3.1 and later cap the memory themselves.
code=1
"$chaos" tools install | grep -E '^haproxy +(2\.|3\.0)' >/dev/null || code=0
# serving VARS KEYS COUNT: a scenario in which each of so many control planes must serve, also through a reload.
serving() {
  echo "vars: {$1}
cluster: {control_planes: $3, load_balancer: {$2}}
load: {api: {requests: {rate: 20/s, clients: 12}}}
phases: [{for: 2s, faults: [{reload: {}, at: 1s}]}]
checks: [errors == 0, $(seq -s, -f "'requests{node=cp%g} > 0'" "$3")]"
}
served="pass (whole run) errors == 0"

# shellcheck disable=SC2016 # The scenario's vars fill it in.
printf '#!/bin/sh\nexec curl -fks -m 2 https://localhost:${APISERVER_DEST_PORT}/healthz\n' >check.sh
expect "$code" "$(serving "APISERVER_DEST_PORT: 8443, APISERVER_SRC_PORT: 6443, HOST1_ID: a, HOST1_ADDRESS: 10.0.0.1,
  STATE: [MASTER, BACKUP], INTERFACE: ens3, ROUTER_ID: 51, PRIORITY: [101, 100], AUTH_PASS: 42, APISERVER_VIP: 10.0.0.9" \
  "template: $files/kubeadm-ha-haproxy.cfg, replicas: 2, keepalived: {template: $files/kubeadm-keepalived.conf,
  scripts: {/etc/keepalived/check_apiserver.sh: check.sh}}" 1)" "kubeadm-ha-haproxy.cfg has no \`maxconn\`" "$served"
expect "$code" "$(serving "STATE: [MASTER, BACKUP], PRIORITY: [200, 100]" \
  "template: $files/rke2-haproxy.cfg, replicas: 2, keepalived: {template: $files/rke2-keepalived.conf}" 3)" \
  "10.10.10.52 is cp3" "$served" "pass (whole run) requests{node=cp"{1,2,3}
for file in kubespray-haproxy.cfg.j2 kubespray-nginx.conf.j2; do
  expect 0 "$(serving "kube_apiserver_port: 6443, ipv6_stack: false, loadbalancer_apiserver_keepalive_timeout: 5m,
    loadbalancer_apiserver_healthcheck_port: 8081" "template: $files/$file" 3)" "the proxy on its own node"
done
expect 0 "$(serving "" "template: [$files/kind-envoy-lds.yaml.tmpl, $files/kind-envoy-cds.yaml.tmpl]" 3)" "1 reload worked"

boot() { echo "{cluster: {control_planes: 1, load_balancer: {$1}}, phases: [{for: 1s}], checks: [errors == 0]}"; }
stub=$files/kind-v0.17.0-boot-no-maxconn.cfg
expect "$code" "$(boot "boot: $stub")" "has no \`maxconn\`" "pass (whole run) errors == 0"
expect 1 "$(boot "template: $stub")" "never served" "has no \`maxconn\`"
{ printf 'global\n  maxconn 100000\n' && cat "$stub"; } >mended.cfg
expect 0 "$(boot "boot: mended.cfg")" "PASS"
