#!/usr/bin/env bash
# The whole job, the GPU tests, frames per second, and score against time: nine minutes on a GPU.
#
#   benchmarks/gpu.sh [DEVICE=cuda] [OUTPUT_DIRECTORY=a temporary one] [BREAKOUT_MINUTES=5]
#
# It uses the installed qcade, prints each result as it comes, and continues after a failure.
set -u
root=$(cd "$(dirname "$0")/.." && pwd)
device=${1:-cuda}
output_directory=${2:-$(mktemp -d)}
breakout_minutes=${3:-5}
failures=()
export PYTHONUNBUFFERED=1
mkdir -p "$output_directory" && cd "$output_directory" || exit

run_stage() {
  echo "== ${SECONDS}s: $*"
  "$@" 2>&1 || { echo "FAILED: $*"; failures+=("$*"); }
}

qcade() { python -m qcade "$@"; }

watch_briefly() {
  if ! command -v xvfb-run > /dev/null; then
    echo "SKIPPED: xvfb-run is not installed."
    return
  fi
  # timeout exits with 124 only if the window was still open.
  xvfb-run -a timeout 20 python -m qcade watch "$1" --mute
  [ $? = 124 ]
}

run_stage qcade train pong --minutes 0.5 --device "$device" --out pong
run_stage qcade eval pong/ --device "$device"
run_stage qcade resume pong --minutes 0.8 --device cpu
run_stage qcade resume pong --minutes 1 --device "$device"
run_stage watch_briefly pong/
run_stage qcade record pong/ -o pong.mp4 --seconds 3

run_stage python -m pytest -q -n auto --maxprocesses 8 -o "pythonpath=$root/tests" \
  "$root/tests/agent/devices" "$root/tests/agent/training/test_resume.py" \
  -k 'cuda or another_device or packed'
run_stage python "$root/benchmarks/speed.py" --device "$device" --seconds 4 --training-only

run_stage qcade train breakout --minutes "$breakout_minutes" --device "$device" --out breakout
run_stage qcade eval breakout/ --device "$device"

echo "== ${SECONDS}s: ${#failures[@]} stages failed. The runs are in $output_directory."
[ ${#failures[@]} = 0 ]
