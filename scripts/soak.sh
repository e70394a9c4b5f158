#!/usr/bin/env bash
# Repeated runs and long experiments, which are too slow for every change. Usage: soak.sh [EXPERIMENT...]
# Results stay in results/soak. Any experiment that does not hold makes the exit code 1.
# shellcheck disable=SC2317,SC2329 # The experiments are called by name.
set -uo pipefail
cd "$(dirname "$0")/.." || exit 4

chaos=${CHAOS:-chaos}
root=results/soak/$(date -u +%Y-%m-%dT%H-%M-%SZ)
failed=0
mkdir -p "$root"

# run NAME ARGUMENT...: one run into $root/NAME, with its output beside it.
run() { mkdir -p "$(dirname "$root/$1")" && "$chaos" run --out "$root/$1" "${@:2}" >"$root/$1.log" 2>&1; }

# metric NAME METRIC: its value for the whole run.
metric() { python3 -c 'import json, sys; print(json.load(open(sys.argv[1]))["metrics"][sys.argv[2]])' "$root/$1/summary.json" "$2"; }

# holds WHAT FOUND OPERATOR WANTED
holds() {
  if test "$2" "$3" "$4"; then echo "ok      $1: $2"; else echo "FAILED  $1: $2, wanted $3 $4" && failed=1; fi
}

# in_a_row COUNT NAME SCENARIO
in_a_row() {
  local passed=0 number
  for number in $(seq "$1"); do run "$2/$number" "$3" && ((++passed)); done
  holds "runs of $2 that passed" "$passed" -eq "$1"
}

main() { in_a_row 20 etcd-leader etcd-leader; }

reloads() { in_a_row 10 lb-reload lb-reload; }

leaders() { in_a_row 10 lost-leader scripts/soak/lost-leader.yaml; }

# outage NAME CONTROL_PLANES EDGE FAULT
outage() {
  run "outages/$1" scripts/soak/outage.yaml --set "control_planes=$2" --set "edge=$3" --set "fault={$4, at: 1s, for: 3s}"
  python3 scripts/soak/felt.py "$root/outages/$1" >"$root/outages/$1.felt" 2>&1
  holds "$1: whether a verdict was milder than what the client felt" $? -eq 0
}

outages() {
  outage etcd-killed 1 8600ms "kill: {node: cp1, process: etcd}"
  outage apiserver-stopped 1 8600ms "kill: {node: cp1, process: apiserver, signal: TERM}"
  outage lb-killed 1 4100ms "kill: {node: lb}"
  outage etcd-frozen 1 6400ms "freeze: {node: cp1, process: etcd}"
  outage lb-frozen 1 4100ms "freeze: {node: lb}"
  outage client-cut-off 1 4100ms "partition: {between: [client, lb]}"
  outage no-quorum 3 8s "partition: {between: control-planes, port: peer}"
  outage packets-lost 1 6400ms "netem: {between: [lb, cp1], loss: 100%}"
  outage disk-stalled 1 7s "slow_disk: {node: cp1, fsync: 2s}"
}

no_delay() {
  local trials=0 number
  for number in 1 2; do
    run "no-delay/$number" etcd-leader --set rtt=0ms
    trials=$((trials + $(metric "no-delay/$number" stalled_trials)))
  done
  holds "of 6 handovers with no delay, those that hung a write" "$trials" -le 2
}

compare() {
  local alarms=0 caught=0 unsure=0 number
  run same/0 scripts/soak/steady.yaml
  for number in $(seq 10); do
    run "same/$number" scripts/soak/steady.yaml
    run "slower/$number" scripts/soak/steady.yaml --set rtt=10ms
    "$chaos" compare "$root/same/$((number - 1))" "$root/same/$number" >>"$root/compare.log" 2>&1
    case $? in 0) ;; 3) ((++unsure)) ;; *) ((++alarms)) ;; esac
    "$chaos" compare "$root/same/$number" "$root/slower/$number" >>"$root/compare.log" 2>&1
    (($? == 1)) && ((++caught))
  done
  holds "of 10 unchanged pairs ($unsure could not say), false alarms" "$alarms" -eq 0
  holds "of 10 pairs with 10 ms added, those caught" "$caught" -eq 10
}

# trials NAME COUNT ARGUMENT...: the result of each of so many comparisons.
trials() {
  local number
  for number in $(seq "$2"); do
    ask "$1/$number" ab scripts/soak/pairs.yaml --budget 3m "${@:3}" >/dev/null
    answer "$1/$number" 'a["result"]'
  done
}

# Both sides go through the shaper, and B's further delay is a tenth of the median that a first pair has.
ab_finds() {
  local rtt
  ask ab/first ab scripts/soak/pairs.yaml --vary rtt=1ms,1ms --budget 1s >/dev/null
  rtt=$(answer ab/first 'round(1000 + 1e5 * a["changes"][0]["a"])')
  holds "of 10 comparisons with a median 10% higher, those that said worse" \
    "$(trials ab/slower 10 --vary "rtt=1ms,${rtt}us" | grep -c worse)" -ge 9
}

ab_quiet() {
  local results
  results=$(trials ab/quiet 20 --vary rtt=0ms,0ms --threshold 10%)
  holds "of 20 comparisons with no change, false alarms" "$(grep -cE 'worse|better' <<<"$results")" -le 1
  holds "of those, the ones that said same" "$(grep -c same <<<"$results")" -ge 15
}

ab_busy() {
  local visitor
  # shellcheck disable=SC2016 # It is that shell's to expand.
  timeout 3900 bash -c 'while :; do timeout $((RANDOM % 8 + 1)) sh -c "while :; do :; done"; sleep $((RANDOM % 8 + 1)); done' &
  visitor=$!
  holds "of 20 comparisons with no change beside a process that comes and goes, false alarms" \
    "$(trials ab/busy 20 --vary rtt=0ms,0ms | grep -cE 'worse|better')" -le 1
  kill "$visitor"
}

# The real kube-controller-manager and the lease client, each with a tight and with the default timing.
leases() {
  local fault timing real ours
  for fault in "kill: {node: leader, process: etcd}" "freeze: {node: leader, process: etcd}" "netem: {between: control-planes, delay: 1ms}"; do
    name=leases/${fault%%:*}
    run "$name" scripts/soak/leases.yaml --set "fault={$fault, at: 2s, for: 4s}"
    for timing in tight default; do
      real=$(grep -c -m 1 'leaderelection lost' "$root/$name/logs/exec-real-$timing.log")
      ours=$(grep -c -m 1 "\"load\":\"$timing\".*\"lost\"" "$root/$name/history.jsonl")
      holds "${fault%%:*}, $timing timing: the client lost its lease ($ours), and so did the real one" "$real" -eq "$ours"
      holds "${fault%%:*}, $timing timing: lost" "$ours" -eq "$([[ $timing == tight && $fault != netem* ]] && echo 1 || echo 0)"
    done
  done
}

# summary NAME EXPRESSION: of a run's summary.json, which is `s`.
summary() { python3 -c 'import json, sys; s = json.load(open(sys.argv[1])); print(eval(sys.argv[2]))' "$root/$1/summary.json" "$2"; }

# Programs that we did not write, each from a scenario alone.
programs() {
  local from=harness/tests/fixtures/programs
  run programs/helm "$from/helm.yaml"
  holds "helm's exit code" $? -eq 0
  run programs/failovers "$from/controller-manager.yaml" --set failovers=10
  holds "unfenced writes in ten failovers" "$(summary programs/failovers 's["phases"][2]["metrics"]["program.unfenced_writes"]')" -eq 0
  holds "unfenced writes after a freeze" "$(summary programs/failovers 's["phases"][3]["metrics"]["program.unfenced_writes"]')" -gt 0
  run programs/demoted "$from/patroni.yaml"
  holds "failures of Patroni's verify" "$(metric programs/demoted verify.failures)" -eq 1
  run programs/failsafe "$from/patroni.yaml" --set failsafe=true
  holds "with failsafe_mode, the exit code" $? -eq 0
}

# How long a program is blind after its connections have gone silent, recorded and not.
blind() {
  local pair program way seconds options
  for pair in kopf:operator client-go:kcm; do
    program=${pair%:*}
    seconds=()
    for way in bare recorded aimed; do
      case $way in
        bare) options=(--set record=false) ;;
        recorded) options=() ;;
        aimed) options=(--set "aimed=[{hold_watch: {program: ${pair#*:}}, for: 2s}]") ;;
      esac
      run "blind/$program-$way" "harness/tests/fixtures/programs/$program.yaml" "${options[@]}"
      holds "$program, $way, the exit code" $? -eq 0
      seconds+=("$(summary "blind/$program-$way" 'round(s["loads"]["edits"]["latency.max"])')")
      holds "$program, $way, was blind for ${seconds[-1]} s; the difference from bare" \
        "$((seconds[0] > seconds[-1] ? seconds[0] - seconds[-1] : seconds[-1] - seconds[0]))" -le 3
    done
  done
}

# answer NAME EXPRESSION: of a study's answer.json, which is `a`.
answer() { python3 -c 'import json, sys; a = json.load(open(sys.argv[1])); print(eval(sys.argv[2]))' "$root/$1/answer.json" "$2"; }

# ask NAME COMMAND ARGUMENT...: one study into $root/NAME.
ask() { mkdir -p "$(dirname "$root/$1")" && "$chaos" "${@:2}" --out "$root/$1" 2>"$root/$1.log"; }

planted() {
  local file=harness/tests/fixtures/hunt/planted.yaml bug number failures
  ask planted/none hunt "$file" >/dev/null
  holds "with no bug, the exit code" $? -eq 0
  holds "with no bug, the plans that did not pass" "$(answer planted/none 'a["planned"] - a["passed"]')" -eq 0
  for bug in crash lost_answer error stale_list missed_events; do
    ask "planted/$bug" hunt "$file" --set "bug=$bug" --patterns "$bug" >/dev/null
    holds "with the bug $bug, the exit code" $? -eq 1
    failures=0
    for number in $(seq 5); do
      run "planted/$bug-$number" "$(answer "planted/$bug" 'a["findings"][0]["scenario"]')"
      (($? == 1)) && grep -q "With the faults" "$root/planted/$bug-$number.log" && ((++failures))
    done
    holds "of 5 runs of its scenario, those that failed" "$failures" -eq 5
  done
}

# unread NAME PATTERN: the plans that were found and do not match that pattern, in hundredths of those played.
unread() {
  answer "hunts/$1" "100 * sum(p['result'] == 'found' and not __import__('re').search('$2', p['plan']) for p in a['coverage']) // a['plans']"
}

# docs/hunt.md has the findings that have been read, and are true. Any other is to be read.
hunts() {
  ask hunts/kcm hunt harness/tests/fixtures/hunt/controller-manager.yaml --budget 20m >/dev/null
  ask hunts/kopf hunt harness/tests/fixtures/hunt/kopf.yaml --budget 20m >/dev/null
  holds "plans played" "$(($(answer hunts/kcm 'a["plans"]') + $(answer hunts/kopf 'a["plans"]')))" -ge 100
  holds "kube-controller-manager's further findings, in % of its plans" "$(unread kcm 'onto a list of')" -lt 2
  holds "kopf's further findings, in % of its plans" "$(unread kopf 'patch gadgets a')" -lt 2
  holds "weaker findings of further pods after a stale list" \
    "$(answer hunts/kcm 'sum(w["pattern"] == "stale_list" and "Pod" in w["difference"] for w in a["weaker"])')" -gt 0
}

incidents() {
  local file name number right
  for file in scenarios/incidents/*.yaml; do
    name=$(basename "$file" .yaml) right=0
    for number in 1 2 3; do
      scripts/incident.sh "$file" "$root/$name/$number" "$root/$name-fixed/$number" >>"$root/$name.log" 2>&1 && ((++right))
    done
    holds "of 3, times that $name failed as shipped and passed when fixed" "$right" -eq 3
  done
}

edges() {
  ask known-edge find scripts/soak/known-edge.yaml --vary rtt=0ms..300ms
  holds "the known edge lies in an interval of a tenth of the range" \
    "$(answer known-edge 'a["low"] < 0.096 < a["high"] <= a["low"] + 0.0301')" = True
  ask distance find scripts/soak/distance.yaml --vary rtt=0ms..600ms
  holds "the peer round trip that a default cluster bears" "$(answer distance 'a["result"]')" = found
}

weakness() {
  ask explored explore scripts/soak/weakness.yaml --seed 1 --schedules 3 --max-faults 12 --faults reload,netem,partition,slow_disk,defragment,move_leader
  holds "schedules that found the planted weakness" "$(answer explored 'len(a["failures"])')" -ge 1
  ask shrunk shrink "$root/explored/$(answer explored 'a["failures"][0]["run"]')" --tries 1
  holds "faults before shrinking" "$(answer shrunk 'a["faults_before"]')" -ge 6
  holds "faults after" "$(answer shrunk 'a["faults_after"]')" -le 2
  holds "of 3 fresh runs, those that failed" "$(answer shrunk 'a["reproduced"]')" -eq 3
}

# Prints the table in docs/load-balancer.md.
presets() {
  local study
  ask presets sweep lb-failover --vary kind=haproxy,nginx,envoy --vary preset=stock,hardened --repeat 3
  ask power-off sweep scripts/soak/power-off.yaml --vary kind=haproxy,nginx,envoy --vary preset=stock,hardened --repeat 1
  for study in presets power-off; do python3 scripts/soak/losses.py "$root/$study"; done
  holds "ten times the failed requests of hardened HAProxy" "$(answer presets 'round(10 * a["points"][1]["metrics"]["errors"]["median"])')" \
    -le "$(answer presets 'round(a["points"][0]["metrics"]["errors"]["median"])')"
}

addresses() {
  in_a_row 5 vip-failover vip-failover
  in_a_row 5 vip-split-brain vip-split-brain
  in_a_row 5 envoy-panic envoy-panic
}

life() {
  local version
  in_a_row 5 replace-node replace-node
  in_a_row 3 backup-restore backup-restore
  for version in 1.33 1.34; do "$chaos" tools install --kubernetes "$version" --keep-default >/dev/null; done
  run upgrade/good rolling-upgrade
  holds "the upgrade's exit code" $? -eq 0
  holds "apiservers that report 1.34" "$(summary upgrade/good 'sum("reports 1.34" in f["evidence"]["note"] for f in s["faults"])')" -eq 3
  run upgrade/bad rolling-upgrade --set 'args=[--no-such-flag]'
  holds "with a bad flag, the exit code" $? -eq 1
}

relists() {
  run relists scripts/soak/relists.yaml
  python3 scripts/soak/relists.py "$root/relists"
  holds "whether the informer and client-go listed again after different faults" $? -eq 0
}

# blamed NAME PHASE: the causes of the episodes that began in it.
blamed() { summary "$1" "','.join(sorted({e['cause'] for e in s['episodes'] if e['phase'] == '$2'}))"; }

causes() {
  local which
  for which in stagings incidents; do
    python3 scripts/soak/causes.py "$chaos" "$root/causes/$which" "$which"
    holds "whether too few of the $which named their causes" $? -eq 0
  done
}

unrelated() {
  run unrelated scripts/soak/unrelated.yaml
  holds "the causes of two faults at once" "$(blamed unrelated two)" = apiserver_down,member_unreachable
  # The first request may end before the kernel has learnt of the delay, and `unknown` blames nothing.
  holds "those of a harmful fault among harmless ones" "$(blamed unrelated harmless | sed 's/,unknown$//')" = client_network
  holds "those with no fault" "$(blamed unrelated quiet)" = ""
}

# grew PART NAME PHASE: by how many tenths of a millisecond, from the phase with nothing added.
grew() {
  local part="round(1e4 * s['phases'][PHASE]['split'][0]['$1_s'])" tenths
  tenths=$(($(summary "$2" "${part/PHASE/$3}") - $(summary split/plain "${part/PHASE/0}")))
  holds "with 20 ms added the part $1 grew by $tenths tenths of a millisecond; its error" "$((tenths > 200 ? tenths - 200 : 200 - tenths))" -le 40
}

split() {
  run split/plain scripts/soak/split.yaml
  run split/webhook scripts/soak/split.yaml --set hook=0.02
  grew etcd split/plain 1
  grew network split/plain 2
  grew admission split/webhook 0
}

slow_tests() {
  make test-slow >"$root/slow-tests.log" 2>&1
  holds "the exit code of the slow tests" $? -eq 0
}

busy() {
  local loops=() number code wrong=0
  for number in $(seq $((3 * $(nproc)))); do
    timeout 900 sh -c 'while :; do :; done' &
    loops+=($!)
  done
  for number in 1 2 3; do
    run "busy/$number" etcd-leader
    code=$?
    echo "        with busy loops: exit $code"
    ((code == 0 || code == 3)) || ((++wrong))
  done
  kill "${loops[@]}"
  holds "of 3 runs beside three busy loops a core, those neither passed nor inconclusive" "$wrong" -eq 0
}

# A longer `rtt` would not do: from the election timeout on no handover can be confirmed, which is inconclusive.
regression() {
  { cat scenarios/etcd-leader.yaml && echo "environment: {fsync: 250ms}"; } >"$root/slow.yaml"
  run regression "$root/slow.yaml"
  holds "with syncs of 250 ms on a quiet host, the exit code" $? -eq 1
}

# Real users' files are not ours to ship. PUBLIC_FILES names a folder that has them.
public_files() {
  [ -n "${PUBLIC_FILES:-}" ] || { echo "NOT RUN: public_files needs PUBLIC_FILES" && return; }
  CHAOS=$chaos scripts/try-public-files.sh "$PUBLIC_FILES"
  holds "the exit code with real users' files" $? -eq 0
}

fuzz() {
  FUZZ_SEED=$RANDOM$RANDOM FUZZ_ROUNDS=30 cargo test --locked --test quick hostile::damaged >"$root/fuzz.log" 2>&1
  holds "fuzzing's exit code" $? -eq 0
}

experiments=(main busy regression no_delay reloads leaders outages compare ab_finds ab_quiet ab_busy leases programs blind planted hunts incidents edges weakness presets addresses life relists causes unrelated split slow_tests public_files fuzz)
[ $# -gt 0 ] || set -- "${experiments[@]}"
for experiment in "$@"; do
  [[ " ${experiments[*]} " == *" $experiment "* ]] || { echo "unknown experiment $experiment; choose from: ${experiments[*]}" >&2 && exit 2; }
done
for experiment in "$@"; do "$experiment"; done
echo "results: $root"
exit "$failed"
