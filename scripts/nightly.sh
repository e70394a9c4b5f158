#!/usr/bin/env bash
# Runs every scenario, compares each with its recent runs, makes the studies, prunes old runs and writes the trend page.
# docs/nightly.md describes the settings. One scenario's trouble stops no other, and the worst is the exit code.
set -uo pipefail

chaos=${CHAOS:-chaos}
root=${NIGHTLY:-results/nightly}
keep=${KEEP:-14}
shard=${SHARD:-1/1}
read -ra scenarios <<<"${SCENARIOS:-$(echo scenarios/*.yaml scenarios/incidents/*.yaml)}"
if ! [[ $keep =~ ^[1-9][0-9]*$ && $shard =~ ^[1-9][0-9]*/[1-9][0-9]*$ ]] || ((${shard%/*} > ${shard#*/})); then
  echo "KEEP must be a number above 0, and SHARD such as 1/3" >&2
  exit 2
fi

# words LINE: splits it as a shell would, into `words`, and expands nothing.
words() {
  local text quoted="'[^']*'|\"[^\"]*\""
  text=$(sed -E "s/^(([^'\"#]|[^'\"[:space:]]#|$quoted)*)[[:space:]]#.*/\\1/" <<<"$1")
  mapfile -d '' words < <(xargs --no-run-if-empty printf '%s\0' <<<"$text" 2>/dev/null)
  wait $!
}

refuse() { echo "$STUDIES:$number: $1" >&2 && exit 2; }

studies=()
if [ -n "${STUDIES:-}" ]; then
  text=$(sed $'1s/^\xEF\xBB\xBF//; s/\r$//' -- "$STUDIES") || exit 2
  taken=" $(basename -a -s .yaml "${scenarios[@]}" | tr '\n' ' ')"
  number=0
  while IFS= read -r line; do
    ((++number))
    [[ $line =~ ^[[:space:]]*(#|$) ]] && continue
    words "$line" || refuse "a quote is not closed"
    [[ ${words[0]} =~ ^[A-Za-z0-9][A-Za-z0-9_-]*:$ && ${words[1]:-} =~ ^(ab|hunt)$ ]] ||
      refuse "expected a name with a colon, and then ab or hunt with its arguments"
    [[ $taken != *" ${words[0]%:} "* ]] || refuse "a scenario or another study has the name ${words[0]%:}"
    taken+="${words[0]%:} "
    studies+=("$line")
  done <<<"$text"
fi

mkdir -p "$root" || exit 4
rm -f "$root/tonight.md"
tonight=$(date -u +%Y-%m-%dT%H-%M-%SZ)
codes=()
rows=()
details=()
answers=()

is_ours() { (($1 % ${shard#*/} + 1 == ${shard%/*})); }

# note_code CODE FILE: sets `code`, for a command that should have left this file in $out. A signal ends the night.
note_code() {
  case $1 in 129 | 130 | 143) exit "$1" ;; [0-4]) code=$1 ;; *) code=4 ;; esac
  rm -f "$root/$name/not-run.txt"
  if [ ! -f "$out/$2" ]; then
    ((code == 2)) || code=4
    mkdir -p "$root/$name" && echo "On ${tonight%T*} it left no result, and exited with $1." >"$root/$name/not-run.txt"
  fi
  codes+=("$code")
}

# prune FOLDER: sets `runs`. Only folders that this script named are ever removed.
prune() {
  runs=("$1"/[0-9][0-9][0-9][0-9]-*T*Z)
  for ((old = 0; old < ${#runs[@]} - keep; old++)); do rm -r "${runs[old]}"; done
}

for index in "${!scenarios[@]}"; do
  is_ours "$index" || continue
  name=$(basename "${scenarios[index]}" .yaml)
  # A host that cannot reach Envoy's releases still runs the rest.
  if [ -z "${SCENARIOS:-}" ] && grep -qs 'kind: envoy' "${scenarios[index]}" && ! "$chaos" tools install envoy; then
    rows+=("| $name | not run: Envoy cannot be installed | |")
    continue
  fi
  if [ -z "${SCENARIOS:-}" ] && [ "$name" = rolling-upgrade ] &&
    ! { "$chaos" tools install --kubernetes 1.33 --keep-default && "$chaos" tools install --kubernetes 1.34 --keep-default; }; then
    rows+=("| $name | not run: its versions cannot be installed | |")
    continue
  fi
  out=$root/$name/$tonight
  verdicts=(pass FAIL "bad input" inconclusive "could not run")
  folders=("$root/$name")
  if grep -qs '^# Fix: ' "${scenarios[index]}"; then
    verdicts=("fails as shipped, passes when fixed" "NOT AS EXPECTED" "${verdicts[@]:2}")
    folders+=("$root/$name-fixed")
    "$(dirname "$0")/incident.sh" "${scenarios[index]}" "$out" "$root/$name-fixed/$tonight"
  else
    "$chaos" run "${scenarios[index]}" --out "$out"
  fi
  note_code $? history.jsonl
  comparison="no earlier run"

  for folder in "${folders[@]}"; do
    ((code != 0)) && [ -f "$folder/$tonight/report.md" ] && details+=("$folder/$tonight/report.md")
    prune "$folder"
  done
  if ((${#folders[@]} > 1)); then
    comparison="not compared"
  elif ((${#runs[@]} > 1 && keep > 1)) && [ -f "$out/history.jsonl" ]; then
    "$chaos" compare "$root/$name" "$out"
    case $? in
      0) comparison="no regression" ;;
      1) comparison="REGRESSION" && codes+=(1) ;;
      3) comparison="cannot say" ;;
      *) comparison="could not compare" && codes+=(4) ;;
    esac
  fi
  rows+=("| $name | ${verdicts[code]} | $comparison |")
done

for index in "${!studies[@]}"; do
  is_ours $((${#scenarios[@]} + index)) || continue
  words "${studies[index]}"
  name=${words[0]%:}
  out=$root/$name/$tonight
  "$chaos" "${words[@]:1}" --out "$out"
  note_code $? answer.json
  verdicts=(pass FAIL "bad input" inconclusive "could not run")
  # The answer is on one line of its own.
  answer=$(sed -n 's/^  "answer": "\(.*\)",$/\1/p' "$out/answer.json" 2>/dev/null | sed 's/[|<]/\\&/g')
  answers+=("| $name | ${verdicts[code]} | $answer |")
  prune "$root/$name"
done

((${#rows[@]} + ${#answers[@]} == 0)) || "$chaos" trend "$root" || codes+=(4)
{
  printf '%s\n' "| scenario | verdict | against recent runs |" "|---|---|---|" "${rows[@]}"
  ((${#answers[@]} == 0)) || printf '%s\n' "" "| study | verdict | answer |" "|---|---|---|" "${answers[@]}"
  for report in "${details[@]}"; do echo && cat "$report"; done
} >"$root/tonight.md"
printf '%s\n' "${rows[@]}" "${answers[@]}"

for worst in 2 4 1 3; do
  [[ " ${codes[*]} " == *" $worst "* ]] && exit "$worst"
done
exit 0
