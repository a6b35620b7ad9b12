# Finds or installs the programs that the tests and benchmarks run. Sourced from the root of the checkout.
# Debian packages go to the system; everything else goes to .tools.

TOOLS="$PWD/.tools"
export PATH="$PATH:/usr/sbin:$TOOLS/bin"

step() { printf '\n== %s\n' "$*"; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }

# have PROGRAM, or have /PATH/TO/FILE
have() { case "$1" in /*) [ -e "$1" ] ;; *) command -v "$1" >/dev/null ;; esac; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }

# need_debian PROGRAM_OR_FILE:PACKAGE...
need_debian() {
  local pair missing=()
  for pair in "$@"; do have "${pair%%:*}" || missing+=("${pair#*:}"); done
  [ ${#missing[@]} -gt 0 ] || return 0
  have apt-get && as_root true 2>/dev/null ||
    fail "please install these (the names are Debian's), then run this again: ${missing[*]}"
  step "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust_linters() {
  have cargo || fail "please install Rust: https://rustup.rs"
  { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy ||
    fail "please install rustfmt and clippy"
}
