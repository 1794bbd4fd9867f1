#!/usr/bin/env bash
# Debugs examples/dot-product with a real client. Usage: demo.sh [gdb|lldb]
set -euo pipefail
cd "$(dirname "$0")/.."
client=${1:-gdb}
case $client in
  gdb) scripts/setup.sh demo ;;
  lldb) scripts/setup.sh demo-lldb ;;
  *) echo "usage: npm run demo [-- lldb]" >&2; exit 2 ;;
esac

PATH=$PWD/dist:${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/lldb-23/bin:$PATH
mkdir -p build/demo
cp examples/dot-product/* build/demo
cd build/demo
show() { echo "\$ $*"; "$@"; }
show mockaccel-cc --device -g -O0 kernel.c -o kernel.elf
show mockaccel-cc -g host.c -o host
if [ "$client" = gdb ]; then
  echo '$ gdb ./host'
  # The prompt and each command are echoed, so that the run reads as if it were typed.
  gdb -q -nx -batch -ex 'set trace-commands on' -x demo.gdb ./host 2>&1 | sed -u 's/^++*/(gdb) /'
else
  export ACCEL_SERVER_DEVICE_VIEW=separate LLDB_DEBUGSERVER_PATH=$(command -v accel-server)
  show lldb-23 --no-lldbinit --batch --source demo.lldb ./host
fi
