#!/usr/bin/env bash
# Exports some kernels, and builds and runs a program that has only them.
# Usage: run.sh EXPORTER cpu
#        run.sh EXPORTER cuda TOOLKIT_FOLDER
#        run.sh EXPORTER launches TOOLKIT_FOLDER FAKE_DRIVER
#        run.sh SCHEDULE_WRITER schedule
set -euo pipefail

exporter=$(realpath "$1")
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
program=$here/program.c
strict=(-O1 -Wall -Wextra -Wpedantic -Werror -I.)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export PTO_CACHE_DIR=

if [[ $2 == cpu ]]; then
  "$exporter" . cpu
  "${CC:-cc}" -std=c99 "${strict[@]}" "$program" ./*.o -lm -o serial
  "${CXX:-c++}" -fopenmp "${strict[@]}" -x c++ "$program" -x none ./*.o -o parallel
  ./serial
  OMP_NUM_THREADS=3 ./parallel
  exit
fi

if [[ $2 == schedule ]]; then
  "$exporter"
  "${CC:-cc}" -std=c99 "${strict[@]}" "$here/compare_schedules.c" -lm -o schedule
  ./schedule
  exit
fi

if [[ $2 == launches ]]; then
  "$exporter" . sm_90
  "${CXX:-c++}" "${strict[@]}" -isystem "$3/include" -x c++ "$here/launches.c" -x none "$4" -o launches
  PTO_TEST_MACHINE="13000 1 90 8 132 1 1" LD_LIBRARY_PATH=$(dirname "$4") ./launches
  exit
fi

capability=$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || capability=
architecture=${capability:-9.0}
"$exporter" . "sm_${architecture/./}"
"${CC:-cc}" -std=c99 "${strict[@]}" -DON_GPU -isystem "$3/include" -c "$program"
if [[ -z $capability ]]; then
  echo "SKIPPED: the program was compiled, but there is no GPU to run it"
  exit 77
fi
"${CC:-cc}" program.o -L"$3/lib64/stubs" -lcuda -lm -o program
./program
