#!/usr/bin/env bash
# Biome and clang-format over all code. With --write, mends what they can.
set -euo pipefail
cd "$(dirname "$0")/.."
node_modules/.bin/biome check --error-on-warnings "$@"
if [ "${1:-}" = --write ]; then mode=(-i); else mode=(--dry-run --Werror); fi
find native plugins mock-accelerator examples test bench \( -name '*.c' -o -name '*.cc' -o -name '*.h' \) -print0 |
  xargs -0 clang-format "${mode[@]}"
