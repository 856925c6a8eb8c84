#!/bin/sh
# Usage: run.sh BUILD_DIRECTORY TARGET SECONDS [LIBFUZZER_OPTION...]
# The corpus grows in BUILD_DIRECTORY/corpus, and a finding's input is saved beside it.
set -eu
here=$(dirname "$0")
build=$1 target=$2 seconds=$3
shift 3

case $target in
language)
    "$build/lanewise" functions | sed -n 's/^\([a-z0-9_]*(\).*/"\1"/p' |
        cat "$here/language.dict" - >"$build/language.dict"
    set -- "$here/seeds/language" -dict="$build/language.dict" -max_len=1024 -len_control=20 "$@"
    ;;
npy)
    set -- "$here/seeds/npy" -dict="$here/npy.dict" -max_len=1024 -close_fd_mask=3 "$@"
    ;;
jit)
    set -- -max_len=256 -len_control=0 "$@"
    ;;
esac
# For speed, stacks are short and leaks are sought only at the end. Running a finding's input by
# itself gives the whole report.
export ASAN_OPTIONS=malloc_context_size=2
mkdir -p "$build/corpus/$target"
exec "$build/tests/fuzz/fuzz_$target" "$build/corpus/$target" -max_total_time="$seconds" \
    -timeout=60 -detect_leaks=0 -artifact_prefix="$build/$target-" -print_final_stats=1 "$@"
