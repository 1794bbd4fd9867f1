#!/usr/bin/env bash
# Installs another Node from conda-forge into the user's cache, for the tests of the package. Usage: fetch-node.sh VERSION
set -euo pipefail
home=${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/node-$1
[ -e "$home/complete" ] && exit 0
echo "Fetching Node $1 (conda-forge) into $home"
rm -rf "$home"
micromamba create -q -y -p "$home" -c conda-forge "nodejs=$1"
touch "$home/complete"
