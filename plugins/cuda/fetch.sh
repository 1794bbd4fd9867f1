#!/usr/bin/env bash
# Installs NVIDIA's packages from conda-forge. cuda-gdb's headers build the CUDA addon. The tests compare our answers
# and our calls with cuda-gdb's, and run the libraries of real drivers as far as those go without a GPU.
set -euo pipefail

home="${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/cuda"

if ! command -v micromamba >/dev/null; then
  [ -e "$home/complete" ] ||
    echo "*** WARNING: fetching cuda-gdb takes micromamba, so the CUDA plugin will not be tested. ***" >&2
  exit 0
fi

fetch() {
  local prefix=$1
  shift
  echo "Fetching $* (conda-forge) into $prefix"
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge "$@"
}

if [ ! -e "$home/complete" ]; then
  fetch "$home" cuda-gdb=13.2.20 cuda-nvdisasm
  touch "$home/complete"
fi

# The numbers of cuda-gdb's requests, for the stand-in's agent. The header is under the GPL, and is used in tests alone.
if [ ! -e "$home/agent/complete" ]; then
  fetch "$home/agent" --no-deps cuda-gdb-src=13.0.85
  tar -xzf "$home"/agent/extras/*.tar.gz -C "$home/agent" --strip-components=3 --wildcards '*/gdb/cuda/libcudbg.h'
  rm -r "$home/agent/extras"
  touch "$home/agent/complete"
fi

for version in 575.57.08 590.48.01; do
  driver="$home/driver-${version%%.*}"
  [ -e "$driver/complete" ] && continue
  fetch "$driver" --no-deps "cuda-compat-impl=$version"
  touch "$driver/complete"
done
