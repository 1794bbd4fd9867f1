#!/usr/bin/env bash
# Installs nvcc from conda-forge, without its host compiler. The benchmark makes its large cubins with it, and
# cuda-gdb needs its cuobjdump in order to step.
set -euo pipefail

prefix="${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/cuda/nvcc"
[ -e "$prefix/complete" ] && exit 0

echo "Fetching nvcc 13.0 (conda-forge) into $prefix"
rm -rf "$prefix"
packages=(cuda-{nvcc,nvvm}-{tools,impl} cuda-{crt-tools,cuobjdump} cuda-{nvcc-dev,crt-dev,cudart-dev,cccl}_linux-64)
micromamba create -q -y -p "$prefix" -c conda-forge --no-deps "${packages[@]/%/=13.0}"
ln -s ../../nvvm "$prefix/targets/x86_64-linux/nvvm"
touch "$prefix/complete"
