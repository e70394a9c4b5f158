#!/usr/bin/env bash
# Says what this host lacks for a run, before the minutes of a build. Usage: check-host.sh BINARY
# `chaos doctor` tries much more, once there is a binary.
set -euo pipefail
export LC_ALL=C
has() { command -v "$1" >/dev/null; }
setting() { cat "/proc/sys/$1" 2>/dev/null || true; }
status=0
lacks() { printf 'error: %s\n  %s\n' "$1" "$2" >&2 && status=1; }

# shellcheck source=/dev/null
ids=$([ ! -e /etc/os-release ] || (. /etc/os-release && echo "${ID:-} ${ID_LIKE:-}"))
install="install your system's package"
for id in $ids; do
  command=$(sed -n "s/^$id //p" "$(dirname "$0")/../harness/src/host/install-commands.txt")
  [ -z "$command" ] || { install=$command && break; }
done

[ "$(uname -s)" = Linux ] || lacks "chaos needs Linux" "see 'chaos in a container' in docs/docker.md"
has cargo || lacks "there is no cargo" "install Rust: https://rustup.rs"
has cc || lacks "there is no C compiler" "$install gcc"

tools=${CHAOS_TOOLS:-${XDG_DATA_HOME:-${HOME:-}/.local/share}/chaos/tools}
PATH=$tools:$tools/bin:$PATH:/usr/sbin has haproxy || has apt-get || has dnf ||
  lacks "there is no HAProxy, and no apt or dnf to get it from" "$install haproxy"

if [ "$(id -u)" = 0 ]; then
  :
elif [ "$(setting kernel/unprivileged_userns_clone)" = 0 ]; then
  lacks "user namespaces are switched off" "sudo sysctl kernel.unprivileged_userns_clone=1"
elif [ "$(setting user/max_user_namespaces)" = 0 ]; then
  lacks "user namespaces are switched off" "sudo sysctl user.max_user_namespaces=15000"
elif [ "$(setting kernel/apparmor_restrict_unprivileged_userns)" = 1 ]; then
  binary=$(realpath -m "$1")
  pattern=${binary//[^A-Za-z0-9\/._-]/?}
  name=chaos${pattern//[\/?]/.}
  [ -e "/etc/apparmor.d/$name" ] || lacks "AppArmor keeps programs from making user namespaces; allow them for chaos alone" \
    "echo 'abi <abi/4.0>, profile $name $pattern flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/$name | sudo apparmor_parser -r"
fi
exit $status
