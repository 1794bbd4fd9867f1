#!/usr/bin/env bash
# Unpacks amd-dbgapi and its header from Debian's unstable suite, for building the AMD addon and testing it.
# The system's packages and apt's own lists are left alone.
set -euo pipefail
. "$(dirname "$0")/../../scripts/debian-suites.sh"

home="${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/amd-dbgapi"
if command -v apt-get >/dev/null; then
  "$(dirname "$0")/fetch-hip.sh" || echo "*** WARNING: HIP could not be unpacked, so HIP programs will not be tested. ***" >&2
fi
[ -e "$home/complete" ] && exit 0

if ! command -v micromamba >/dev/null || ! command -v apt-get >/dev/null; then
  echo "*** WARNING: fetching amd-dbgapi takes apt-get and micromamba, so the AMD plugin will not be tested. ***" >&2
  exit 0
fi
echo "Fetching amd-dbgapi (Debian sid), and comgr and libstdc++ for it (conda-forge), into $home"
rm -rf "$home"
use_suites "$home/apt" sid
cd "$home/apt"
"${apt[@]}" download librocm-dbgapi0 amd-dbgapi-dev
for package in *.deb; do dpkg-deb -x "$package" root; done

# Debian's own builds of these two need a newer glibc than stable systems have.
micromamba create -q -y -p "$home/env" -c conda-forge rocm-comgr=6.3.3 'libstdcxx>=14'
cp -a root/usr/include "$home/include"
cp -a root/usr/lib/*/librocm-dbgapi.so* "$home/env/lib/"
# The three functions that amd-dbgapi takes from comgr have the same symbol versions in both.
ln -s libamd_comgr.so.2 "$home/env/lib/libamd_comgr.so.3"
cd "$home"
rm -rf apt
touch complete
