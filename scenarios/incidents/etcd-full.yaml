# A policy engine's reports piled up until etcd passed its quota, and refused all writes. Deleting the reports does not
# help: the database stays as large, and the alarm stays raised. The fix is etcd's own procedure. It needs etcdctl and
# kubectl. As shipped, the run waits a minute for a recovery that does not come.
#
# Report: https://github.com/kyverno/kyverno/issues/8974
# Fails: recovery < 10s
# Cause: quota
# Fix: --set repair=true
version: 1
name: etcd-full
description: The cluster turns read-only, and stays so.
vars:
  repair: false
cluster:
  control_planes: 1
  etcd:
    args: [--quota-backend-bytes=12000000]
load:
  api:
    requests: {rate: 10/s}
phases:
  - name: full
    for: 8s
    faults:
      - sequence:
          - run: {command: [kubectl, create, namespace, reports]}
          - run:
              command:
                - sh
                - -c
                - |
                  # Pile up reports.
                  seq 40 | xargs -I N sh -c 'yes | head -c 900000 | kubectl -n reports create configmap N --from-file=x=/dev/stdin'
                  etcdctl alarm list | grep NOSPACE
          - run: {command: [kubectl, -n, reports, delete, configmaps, --all, --wait=false]}
          - run:
              command:
                - sh
                - -ec
                - |
                  # Compact, defragment and disarm?
                  $repair || exit 0
                  etcdctl endpoint status -w fields | grep '"Revision"' | cut -d ' ' -f 3 | xargs etcdctl compact --physical
                  etcdctl defrag
                  etcdctl alarm disarm
    checks: [recovery < 10s]
