# Each target does the set-up that it needs.
CHAOS := $(or $(CARGO_TARGET_DIR),target)/release/chaos

.PHONY: demo build dist test test-quick test-netem test-programs test-e2e test-docker test-slow lint soak nightly bench

demo:
	scripts/check-host.sh $(CHAOS)
	$(MAKE) --no-print-directory build
	$(CHAOS) tools install
	$(CHAOS) run scenarios/etcd-leader.yaml

build:
	cargo build --release --locked

# A static binary in an archive, under target/dist.
dist:
	scripts/dist.sh

test: test-quick test-netem test-e2e test-docker

# Needs no cluster and no programs.
test-quick:
	cargo test --locked --lib --test quick

test-netem:
	cargo test --locked --test conformance -- --test-threads 1 userspace::
	scripts/test-netem.sh

test-programs:
	command -v google-chrome >/dev/null || scripts/need.sh chromium=chromium
	scripts/need.sh python3=python3 pkill=procps faketime=faketime dnf=dnf rpmbuild=rpm createrepo_c=createrepo-c
	dnf download --help >/dev/null 2>&1 || scripts/need.sh dnf-download=dnf-plugins-core
	cargo run --locked --quiet -- tools install nginx keepalived

test-e2e: test-programs
	scripts/with-programs.sh helm envoy -- cargo test --locked --test e2e -- --test-threads 1

test-docker:
	cargo run --locked --quiet -- tools install nginx keepalived
	scripts/with-programs.sh envoy -- scripts/test-docker.sh --skip ::slow_

# No part of `test`. `soak` runs it.
test-slow: test-programs
	cargo run --locked --quiet -- tools install --etcd 3.4 --keep-default
	scripts/with-programs.sh helm envoy -- scripts/test-docker.sh ::slow_

lint:
	scripts/lint.sh

# Repeated runs and long experiments. Some of them: make soak ONLY="reloads compare"
soak: build
	$(CHAOS) tools install
	CHAOS=$(CHAOS) scripts/with-programs.sh helm envoy kopf patroni -- scripts/soak.sh $(ONLY)

# Takes NIGHTLY, SCENARIOS, STUDIES, SHARD and KEEP; see docs/nightly.md.
nightly: build
	$(CHAOS) tools install
	CHAOS=$(CHAOS) scripts/nightly.sh

bench: build
	$(CHAOS) tools install
	scripts/bench.sh
