# Sourced by the scripts that unpack packages of Debian's newer suites.

# Usage: use_suites DIRECTORY SUITE...
# Afterwards "${apt[@]}" is an apt-get for those suites that sees nothing installed, and keeps its lists and archives in
# DIRECTORY. The system's are left alone.
use_suites() {
  local directory=$1 mirror suite
  shift
  mkdir -p "$directory"/{lists,archives}/partial
  : >"$directory/status"
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
  for suite in "$@"; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
  done >"$directory/sources.list"
  apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::sourcelist="$directory/sources.list"
    -o Dir::Etc::sourceparts=- -o Dir::State="$directory" -o Dir::State::status="$directory/status" -o Dir::Cache="$directory")
  "${apt[@]}" update
}
