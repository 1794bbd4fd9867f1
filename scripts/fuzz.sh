#!/usr/bin/env bash
# Runs the property tests for far longer than `npm test` does, with a new seed. SEED and RUNS repeat a run.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh test
export SEED=${SEED:-$RANDOM$RANDOM} RUNS=${RUNS:-5000}
echo "SEED=$SEED RUNS=$RUNS"
mapfile -t files < <(grep -rl "from 'fast-check'" test --include='*.test.ts')
node_modules/.bin/jest --testTimeout 3600000 "${files[@]}"
