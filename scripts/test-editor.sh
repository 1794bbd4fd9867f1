#!/usr/bin/env bash
# Drives a real VS Code with the packaged extension. It installs Chromium from Debian, and code-server from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh editor
home=${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/code-server
if [ ! -e "$home/complete" ]; then
  echo "Fetching code-server (conda-forge) into $home"
  rm -rf "$home"
  micromamba create -q -y -p "$home" -c conda-forge code-server=4.114
  touch "$home/complete"
fi
scripts/build-vsix.sh
node_modules/.bin/jest --testTimeout 600000 --testMatch '**/*.editor.ts'
