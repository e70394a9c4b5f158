#!/usr/bin/env bash
# Runs the tests that need a Docker engine, and starts one that is installed but not running.
# With none it says so and passes, unless REQUIRE_DOCKER is set. The arguments pick among the ignored tests.
set -euo pipefail
cd "$(dirname "$0")/.."

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo --preserve-env "PATH=$PATH" "HOME=$HOME")
answers() { "${as_root[@]}" docker info >/dev/null 2>&1; }

if [ -n "${REQUIRE_DOCKER:-}" ] && ! { command -v docker >/dev/null && answers; }; then
  scripts/need.sh docker=docker.io dockerd=docker.io
fi
if ! command -v docker >/dev/null || ! { answers || PATH=$PATH:/usr/sbin command -v dockerd >/dev/null; }; then
  echo "NOT RUN: the tests of --backend docker and --attach. Install Docker to run them." >&2
  exit 0
fi
if ! answers; then
  log=${CARGO_TARGET_DIR:-target}/dockerd.log
  echo "starting a Docker engine for the tests; its log is $log" >&2
  PATH=$PATH:/usr/sbin "${as_root[@]}" dockerd >"$log" 2>&1 &
  engine=$!
  trap '"${as_root[@]}" kill "$engine" && wait "$engine"' EXIT
  for _ in $(seq 60); do answers || sleep 1; done
  answers || { tail "$log" >&2 && exit 1; }
fi

scripts/need.sh docker-registry=docker-registry openssl=openssl curl=curl tc=iproute2 nsenter=util-linux ps=procps
runner=()
((${#as_root[@]} == 0)) || runner=(--config "target.'cfg(unix)'.runner = ['sudo', '--preserve-env', 'HOME=$HOME', 'PATH=$PATH']")
cargo test "${runner[@]}" --locked --test e2e -- --test-threads 1 --ignored "$@"
