# shellcheck shell=bash
# What the tests of installed packages share. Sourced from the root of the checkout.

manual="$PWD"

# first_block PAGE LANGUAGE [HEADING]: the page's first code block in that language, after the heading.
first_block() {
  awk -v fence='```'"$2" -v heading="${3-}" '
    heading == "" || $0 == "## " heading { found = 1 }
    found && index($0, fence) == 1 && !on { on = 1; next }
    on && /^```/ { exit }
    on' "$manual/$1.md"
}

# expect_first_output PAGE: its input must be what the page says that its first example prints.
expect_first_output() {
  local printed
  printed=$(cat)
  [ "$printed" = "$(first_block "$1" text)" ] || fail "the first example of $1.md printed: $printed"
}

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
