#!/usr/bin/env bash
# Unpacks what compiles and runs the tests' HIP programs, from Debian's experimental suite: clang 24, HIP's headers and
# runtime, and the device libraries. Nothing is installed.
set -euo pipefail
. "$(dirname "$0")/../../scripts/debian-suites.sh"

root="${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/hip"
[ -e "$root/complete" ] && exit 0

echo "Unpacking clang 24 and HIP (Debian experimental) into $root"
rm -rf "$root"
use_suites "$root/apt" sid experimental
cd "$root/apt"
"${apt[@]}" -t experimental install -y --download-only --no-install-recommends lld-24 libclang-cpp24 libelf1t64 libdrm-amdgpu1 libnuma1 >/dev/null
# Without what these depend on: the system's C and C++ headers serve, and the runtime opens comgr only for a GPU.
"${apt[@]}" download clang-24 clang-tools-24 llvm-24 libclang-common-24-dev rocm-device-libs-22 \
  {libamdhip64-dev,libamdhip64-7,libhsa-runtime64-1}/experimental
for package in ./*.deb archives/*.deb; do dpkg-deb -x "$package" "$root"; done
cd "$root"
rm -r apt

# The tools need a newer C library, so each is started through the loader that comes with it.
libraries=$root/usr/lib/x86_64-linux-gnu
llvm=$root/usr/lib/llvm-24
mv "$llvm/bin" "$llvm/real"
mkdir "$llvm/bin"
for tool in clang lld ld.lld clang-offload-bundler clang-linker-wrapper llvm-offload-binary; do
  printf '#!/usr/bin/env bash\nexec %q --library-path %q --argv0 "$0" %q "$@"\n' \
    "$libraries/ld-linux-x86-64.so.2" "$libraries" "$llvm/real/$tool" >"$llvm/bin/$tool"
  chmod +x "$llvm/bin/$tool"
done
touch complete
