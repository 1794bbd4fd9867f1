#!/usr/bin/env bash
# Unpacks a client that is newer than the system's Debian into the user's cache, and installs nothing.
# It needs a newer C library too, so it is started through the loader that comes with it.
# Usage: fetch-client.sh gdb-18|gdbserver-18|lldb-23|lldb-24|r2
set -euo pipefail
. "$(dirname "$0")/debian-suites.sh"
client=$1
root=${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/$client
launcher=$root/bin/$client
[ -x "$launcher" ] && exit 0

case $client in
  gdb-*) packages=(gdb) program=(usr/bin/gdb --data-directory "$root/usr/share/gdb") ;;
  gdbserver-*) packages=(gdbserver) program=(usr/bin/gdbserver) ;;
  # The program needs links that only the second package has.
  r2) packages=(radare2 libradare2-dev) program=(usr/bin/radare2) ;;
  *) packages=("$client") program=("usr/lib/llvm-${client#*-}/bin/lldb") ;;
esac

echo "Unpacking $client from Debian's unstable and experimental suites into $root"
rm -rf "$root"
mkdir -p "$root/bin"
use_suites "$root/apt" sid experimental
"${apt[@]}" install -y --download-only --no-install-recommends "${packages[@]}" >/dev/null
for archive in "$root"/apt/archives/*.deb; do dpkg-deb -x "$archive" "$root"; done
rm -r "$root/apt"

libraries=$root/usr/lib/x86_64-linux-gnu
printf '#!/usr/bin/env bash\nPYTHONHOME=%q exec %q --library-path %q %s"$@"\n' \
  "$root/usr" "$libraries/ld-linux-x86-64.so.2" "$libraries" \
  "$(printf '%q ' "$root/${program[0]}" "${program[@]:1}")" >"$launcher.new"
chmod +x "$launcher.new"
"$launcher.new" "$([ "$client" = r2 ] && echo -v || echo --version)" | sed -n 1p
mv "$launcher.new" "$launcher"
