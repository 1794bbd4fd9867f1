#!/usr/bin/env bash
# Unpacks an lldb that is newer than the system's Debian into the user's cache, and installs nothing.
# It needs a newer C library too, so it is started through the loader that comes with it. Usage: fetch-lldb.sh VERSION
set -euo pipefail
version=$1
root=${XDG_CACHE_HOME:-$HOME/.cache}/accel-server/lldb-$version
launcher=$root/bin/lldb-$version
[ -x "$launcher" ] && exit 0

echo "Unpacking lldb $version from Debian's unstable and experimental suites into $root"
rm -rf "$root"
mkdir -p "$root"/{lists/partial,archives/partial,bin}
: >"$root/status"
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
for suite in sid experimental; do
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >"$root/sources.list"
apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::sourcelist="$root/sources.list" -o Dir::Etc::sourceparts=-
  -o Dir::State="$root" -o Dir::State::status="$root/status" -o Dir::Cache="$root")
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends "lldb-$version" >/dev/null
for package in "$root"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
rm -r "$root"/{lists,archives}

libraries=$root/usr/lib/x86_64-linux-gnu
printf '#!/usr/bin/env bash\nPYTHONHOME=%q exec %q --library-path %q %q "$@"\n' \
  "$root/usr" "$libraries/ld-linux-x86-64.so.2" "$libraries" "$root/usr/lib/llvm-$version/bin/lldb" >"$launcher.new"
chmod +x "$launcher.new"
"$launcher.new" --version
mv "$launcher.new" "$launcher"
