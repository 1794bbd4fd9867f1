#!/usr/bin/env bash
# Installs what a job lacks on Debian, saying what first, and builds. Usage: setup.sh demo|demo-lldb|test|cluster|clients|conformance|bench|editor
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(g++ make cmake clang lld gdb)
newer_clients=()
from_conda=()
case "${1:-}" in
  demo) ;;
  conformance) packages+=(python3) ;;
  demo-lldb) newer_clients=(lldb-23) ;;
  test)
    packages+=(clang-22 clang-format lldb-22 python3-lldb-22 python3 llvm-22 util-linux zstd dwz)
    newer_clients=(gdb-18 lldb-23 lldb-24)
    from_conda=(node-24:nodejs=24 node-26:nodejs=26 py-spy:py-spy)
    ;;
  editor) packages+=(lldb-22 python3-lldb-22 chromium fonts-dejavu-core) ;;
  cluster)
    packages+=(mpich libmpich-dev openmpi-bin libopenmpi-dev slurmctld slurmd slurm-client munge iproute2 procps)
    packages+=(postgresql chromium)
    ;;
  clients)
    packages+=(delve golang-go python3-pwntools)
    newer_clients=(r2)
    ;;
  bench) packages+=(gdbserver lldb-22 python3-lldb-22 elfutils time) ;;
  *) echo "usage: $0 demo|demo-lldb|test|cluster|clients|conformance|bench|editor" >&2; exit 2 ;;
esac

if command -v dpkg-query >/dev/null; then
  missing=()
  for package in "${packages[@]}"; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  if [ ${#missing[@]} -gt 0 ]; then
    echo "Installing Debian packages: ${missing[*]}"
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    # A source that has nothing to do with us may be down.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
  fi
else
  echo "This is not Debian, so nothing is installed for you. Needed: ${packages[*]}"
fi

fetch_clients() {
  for client in "${newer_clients[@]}"; do
    scripts/fetch-client.sh "$client" || echo "*** WARNING: $client could not be installed. ***" >&2
  done
}
# They share nothing with what follows, and unpacking takes a core.
fetch_clients &
trap wait EXIT

for each in "${from_conda[@]}"; do
  scripts/fetch-conda.sh "${each%:*}" "${each#*:}" || echo "*** WARNING: ${each%:*} could not be installed. ***" >&2
done

if [ "$1" = test ] || [ "$1" = bench ]; then
  shopt -s nullglob
  for fetch in plugins/*/fetch.sh; do "$fetch"; done
fi

if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
  echo "Installing npm packages"
  npm ci --ignore-scripts --loglevel=error
fi
echo "Building"
node scripts/build.mjs
