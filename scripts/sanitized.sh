#!/usr/bin/env bash
# Runs tests in a copy of the project whose addons and simulator have ASan and UBSan. Usage: sanitized.sh [JEST-ARG...]
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh test
copy=$PWD/build/sanitized
mkdir -p "$copy/bin"
git ls-files -z | xargs -0 cp --parents --update --target-directory "$copy"
ln -sfn "$PWD/node_modules" "$copy/node_modules"
cd "$copy"
SANITIZE=1 node scripts/build.mjs

# The server gets ASan through the loader, since LD_PRELOAD would reach the programs under test too.
node=$(command -v node)
asan=$(gcc -print-file-name=libasan.so)
cat >bin/node <<END
#!/bin/sh
case \$1 in
  *accel-server.cjs) exec /lib64/ld-linux-x86-64.so.2 --preload '$asan' '$node' "\$@" ;;
  *run-ts.mjs) export LD_PRELOAD='$asan' ;;
esac
exec '$node' "\$@"
END
chmod +x bin/node
rm -f report.*
# The AMD tests preload a shim, which comes before ASan but replaces no allocator.
export ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0:log_path=$copy/report UBSAN_OPTIONS=log_path=$copy/report
export PATH=$copy/bin:$PATH
jest=node_modules/jest/bin/jest.js
status=0
if [ $# = 0 ]; then
  # These load addons into Jest's own process. ASan there would make the other tests take twice as long.
  in_process='damaged-dumps|names|slim-image'
  /lib64/ld-linux-x86-64.so.2 --preload "$asan" "$node" $jest --runInBand "test/cuda/($in_process)" || status=1
  set -- test/host test/server/packets test/safety test/device "test/cuda/(?!$in_process)" test/amd
fi
# One test starts the server by a PATH of its own, without the sanitizer.
"$node" $jest --testNamePattern '^(?!.*owner, capability)' "$@" || status=1
if cat report.* 2>/dev/null; then status=1; fi
exit $status
