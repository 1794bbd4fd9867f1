#!/usr/bin/env bash
# Installs cuda-gdb from conda-forge: its headers build the CUDA addon, and the tests compare our answers with its own.
set -euo pipefail

home="${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/cuda"
[ -e "$home/complete" ] && exit 0

if ! command -v micromamba >/dev/null; then
  echo "*** WARNING: fetching cuda-gdb takes micromamba, so the CUDA plugin will not be tested. ***" >&2
  exit 0
fi
echo "Fetching cuda-gdb and nvdisasm (conda-forge) into $home"
rm -rf "$home"
micromamba create -q -y -p "$home" -c conda-forge cuda-gdb=13.2.20 cuda-nvdisasm
touch "$home/complete"
