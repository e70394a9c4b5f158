# A cluster's root certificate authority ran out, and from that second nothing in it trusted anything else. The renewal
# then brought a longer outage, of DNS, which is not staged. The fix is to have renewed it in time, so that the date
# passes and nothing happens.
#
# Report: https://status.render.com/incidents/p4p6x96mytf6
# Fails: errors == 0
# Cause: certificate
# Fix: --set 'on_the_day=[]'
version: 1
name: certificate-expired
description: The control plane stops at a certain second.
vars:
  on_the_day: [{expire: {certificate: ca}, at: 2s}]
cluster: {control_planes: 1}
load:
  api:
    requests: {rate: 20/s}
phases:
  - name: the-day
    for: 5s
    faults: $on_the_day
    checks: [errors == 0]
