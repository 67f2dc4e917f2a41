#!/bin/bash
# Cargo starts each test program through this script, as its `runner`, and rustdoc too. The script prints which one
# starts and how it ends, asks Rust's own harness for events as JSON, and leaves out what $COMMITARENA_SKIP lists.
# Each line of that file is a program, a tab, and one of its tests or nothing for all.
events=(-Zunstable-options --format=json --report-time)
command=() skips=()
if [[ $0 == *rustdoc ]]; then
    kind=doc program=
    while (($#)); do
        [[ $1 != --test ]] || program=$PWD/$2
        # With a runner, the examples of the 2024 edition would share one process.
        if [[ $1 == --test-runtool* ]]; then shift; else command+=("$1"); fi
        shift
    done
    [[ $program ]] || exec rustdoc "${command[@]}"
else
    # Only Rust's own harness knows this variable. A program with `harness = false` may refuse unknown options.
    kind=custom program=$1
    ! grep -qF RUST_TEST_SHUFFLE_SEED "$program" || kind=libtest
fi

while IFS=$'\t' read -r listed test; do
    [[ $listed == "$program" ]] || continue
    [[ $test && $kind == libtest ]] || exit 0
    skips+=("--skip=$test")
done < "$COMMITARENA_SKIP"

# A test may call Cargo itself.
unset RUSTDOC COMMITARENA_SKIP COMMITARENA_EMPTY_PROGRAM
for variable in "${!CARGO_TARGET_@}"; do
    [[ $variable != *_RUNNER ]] || unset "$variable"
done

printf '\ncommitarena-start %s %s\n' "$kind" "$program"
# With any value, the harness allows JSON. With this one, the compiler allows nothing more.
json=(env "RUSTC_BOOTSTRAP=${RUSTC_BOOTSTRAP:-0}")
case $kind in
    doc) "${json[@]}" rustdoc "${command[@]}" --test-args "${events[*]}" ;;
    custom) "$@" ;;
    libtest)
        "${json[@]}" "$program" "${events[@]}" --list
        # One test at a time, so that a crash is known to be that test's.
        RUST_TEST_THREADS=1 "${json[@]}" "$@" "${events[@]}" ${skips:+--exact} "${skips[@]}"
        ;;
esac
status=$?
printf '\ncommitarena-end %s\n' "$status"
exit "$status"
