#!/usr/bin/env bash
# Builds, tests and benchmarks on a GPU, offline, from the file that scripts/bundle.sh makes. Building takes python3
# with torch, CMake and a compiler. The later steps also take their oracles and peers; see docs/performance.md.
# Usage: test_gpu.sh FILE.tar.xz [build|test|bench [arguments of that step]]
set -euo pipefail
archive=$(realpath "$1")
step=${2:-all}
shift $(($# > 1 ? 2 : 1))
cd "$(dirname "$0")/.."
export UNSEEN_BUILD=$PWD/build/gpu
bundle=$UNSEEN_BUILD/bundle

if [[ ! $bundle -nt $archive ]]; then
  mkdir -p "$bundle.part"
  (cd "$bundle.part" && cmake -E tar xf "$archive" && touch .)
  rm -rf "$bundle"
  mv "$bundle.part" "$bundle"
fi
has_python_headers=OFF
mapfile -t tests < <(grep -lE "ON_GPU|DEVICES" tests/commands/test_*.py)  # The others import further oracles.
if [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]; then
  has_python_headers=ON
  tests+=(tests/python/test_on_gpu.py)
fi
PYTHONPATH=$bundle/python cmake -S . -B "$UNSEEN_BUILD" --log-level=WARNING -DUNSEEN_BUNDLE="$bundle" \
  -DUNSEEN_TESTS=ON -DUNSEEN_PYTHON=$has_python_headers -DPython_EXECUTABLE="$(command -v python3)"
PYTHONPATH=$bundle/python cmake --build "$UNSEEN_BUILD" --parallel "$(nproc)" >"$UNSEEN_BUILD/log" ||
  { cat "$UNSEEN_BUILD/log"; exit 1; }

if [[ $step == all || $step == test ]]; then
  "$UNSEEN_BUILD/bin/unit_tests" --gtest_brief=1
  PYTHONPATH=$UNSEEN_BUILD/python OMP_NUM_THREADS=1 python3 -m pytest --numprocesses auto -m gpu "${tests[@]}" "$@"
fi
if [[ $step == all || $step == bench ]]; then
  python3 bench/main.py gpu --offline --fashion-mnist "$bundle/data" "$@"
fi
