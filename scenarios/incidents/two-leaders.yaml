# An operator that lost its lease shut down in good order, and that could outlast the time until another replica took
# over. Both then gave out addresses. The fix is to exit at once. The operator here needs python3.
#
# Report: https://github.com/cilium/cilium/pull/42920
# Fails: program.unfenced_writes == 0
# Cause: client_network
# Fix: --set shutdown_seconds=0
version: 1
name: two-leaders
description: A deposed leader goes on writing.
vars:
  shutdown_seconds: 8
cluster: {control_planes: 1}
programs:
  operator:
    replicas: 2
    lease: default/operator
    ready: {line: started}
    command:
      - python3
      - -uc
      - |
        import json, socket, ssl, time, urllib.request
        account, me = "/var/run/secrets/kubernetes.io/serviceaccount/", socket.gethostname()
        tls = ssl.create_default_context(cafile=account + "ca.crt")
        leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
        DURATION, RENEW_DEADLINE = 4, 2

        def call(method, path, body=None):
            headers = {"Authorization": "Bearer " + open(account + "token").read(), "Content-Type": "application/json"}
            data = body and json.dumps(body).encode()
            request = urllib.request.Request("https://kubernetes.default.svc" + path, data, headers, method=method)
            try:
                return json.load(urllib.request.urlopen(request, context=tls, timeout=0.5))
            except OSError:
                return None

        def claim(lease):
            now = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
            spec = {"holderIdentity": me, "leaseDurationSeconds": DURATION, "renewTime": now}
            if lease:
                return call("PUT", leases + "/operator", {**lease, "spec": spec})
            return call("POST", leases, {"metadata": {"name": "operator"}, "spec": spec})

        def work():
            call("POST", "/api/v1/namespaces/default/configmaps", {"metadata": {"generateName": "address-"}})
            time.sleep(0.2)

        print("started")
        held, seen, since = None, None, time.time()
        while not held:
            lease = call("GET", leases + "/operator")
            if lease != seen:
                seen, since = lease, time.time()
            if not lease or time.time() - since > DURATION:
                held = claim(lease)
            time.sleep(0.2)
        renewed = time.time()
        while time.time() - renewed < RENEW_DEADLINE:
            work()
            if again := claim(held):
                held, renewed = again, time.time()
        print("lost the lease")
        stop = time.time() + $shutdown_seconds
        while time.time() < stop:
            work()
        raise SystemExit(1)
load: {}
phases:
  - name: cut-off
    for: 13s
    faults:
      - {partition: {between: [operator.holder, lb]}, at: 1s, for: 6s}
