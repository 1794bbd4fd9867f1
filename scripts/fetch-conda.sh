#!/usr/bin/env bash
# Installs a program from conda-forge into the user's cache, for the tests. Usage: fetch-conda.sh FOLDER PACKAGE
set -euo pipefail
home=${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/$1
[ -e "$home/complete" ] && exit 0
echo "Fetching $2 (conda-forge) into $home"
rm -rf "$home"
micromamba create -q -y -p "$home" -c conda-forge "$2"
touch "$home/complete"
