#!/usr/bin/env bash
# Makes an archive with a static binary and its completions, and the archive's checksum.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
triple=$(rustc --print host-tuple)
# With --target the flags spare the procedural macros, which cannot be static.
RUSTFLAGS="-C target-feature=+crt-static --remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo" \
  cargo build --release --locked --target "$triple"
binary=$target/$triple/release/chaos
if readelf --program-headers "$binary" | grep INTERP; then
  echo "error: $binary is not static" >&2
  exit 1
fi

name=chaos-$("$binary" --version | cut -d ' ' -f 2)-linux-$(uname -m)
folder=$target/dist/$name
rm -rf "$folder"
mkdir -p "$folder/completions"
cp -r "$binary" README.md CONTRIBUTING.md LICENSE docs "$folder"
"$binary" completions bash >"$folder/completions/chaos.bash"
"$binary" completions fish >"$folder/completions/chaos.fish"
"$binary" completions zsh >"$folder/completions/_chaos"
cd "$target/dist"
tar --create --gzip --owner 0 --group 0 --sort name --file "$name.tar.gz" "$name"
rm -r "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
