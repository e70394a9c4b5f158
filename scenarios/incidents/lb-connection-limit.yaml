# New clients hung while the apiservers were well. Watches never end, so they had taken every connection that
# `maxconn` allowed, and HAProxy left the newcomers in the kernel's queue.
#
# Report: https://github.com/SUSE/skuba/pull/725
# Fails: errors{load=new} == 0
# Cause: lb_limit
# Fix: --set maxconn=400
version: 1
name: lb-connection-limit
description: New clients hang while the apiservers are well.
vars:
  maxconn: 20
cluster:
  control_planes: 1
  load_balancer:
    template: files/lb-connection-limit/haproxy.cfg
load:
  watches:
    watch: {count: 30, stagger: 50ms, idle: true}
  new:
    requests: {rate: 10/s, connections: new, timeout: 2s}
  direct:
    requests: {rate: 10/s, via: cp1}
phases:
  - name: crowded
    for: 4s
    checks: ["errors{load=new} == 0", "errors{load=direct} == 0"]
