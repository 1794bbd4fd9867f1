#!/usr/bin/env bash
# Builds the VS Code extension into build/accel-server.vsix. Its tools are installed apart, since nothing else needs them.
set -euo pipefail
cd "$(dirname "$0")/../editors/vscode"
root=../..
[ -d $root/node_modules ] || (cd $root && npm ci --ignore-scripts --loglevel=error)
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --ignore-scripts --loglevel=error
$root/node_modules/.bin/tsc
bundle=("$root/node_modules/.bin/esbuild" --bundle --outdir=out --log-level=warning)
"${bundle[@]}" src/extension.ts --platform=node --target=node20 --external:vscode
"${bundle[@]}" src/grid-page.ts
cp $root/LICENSE out/
mkdir -p $root/build
node_modules/.bin/vsce package --no-dependencies --allow-missing-repository --skip-license --out $root/build/accel-server.vsix
