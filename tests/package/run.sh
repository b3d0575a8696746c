#!/usr/bin/env bash
# Builds and runs the outside project in this folder, with pto from an archive or from git.
# Usage: run.sh archive BUILD_FOLDER [CMake arguments], or run.sh git SOURCE_FOLDER [CMake arguments]
set -euo pipefail

project=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

if [[ $1 == archive ]]; then
  cpack --config "$2/CPackConfig.cmake" -B packed
  mkdir prefix
  tar -xf packed/pto-*.tar.gz -C prefix --strip-components 1
  [[ -d prefix/include/pto/kernels && ! -e prefix/include/pto/kernels/support ]]
  source=-DCMAKE_PREFIX_PATH=$folder/prefix
else
  # A repository of the working tree, whose changes may not be committed yet.
  git init --quiet --bare --initial-branch main pto.git
  in_repository=(git --git-dir "$folder/pto.git" --work-tree "$2" -c user.name=test -c user.email=test@invalid)
  "${in_repository[@]}" add --all
  "${in_repository[@]}" commit --quiet --message "The working tree"
  source=-DPTO_URL=file://$folder/pto.git
fi

cmake -S "$project" -B build "$source" "${@:3}"
cmake --build build
PTO_CACHE_DIR='' build/consumer
