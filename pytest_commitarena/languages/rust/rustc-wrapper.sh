#!/bin/bash
# Cargo runs the compiler through this script.
name= suffix= folder= previous= is_program= lints=${COMMITARENA_CAP_LINTS:+--cap-lints=warn}
for argument; do
    case $previous in
        --crate-name) name=$argument ;;
        --out-dir) folder=$argument ;;
    esac
    case "$previous $argument" in
        *" extra-filename="*) suffix=${argument#*=} ;;
        *" --cap-lints"*) lints= ;;
        *" --test" | "--cfg test" | "--crate-type bin") is_program=1 ;;
    esac
    previous=$argument
done
# Earlier output may be a link into the read-only environment, which the compiler would try to write through.
[ ! -d "$folder" ] || find "$folder" -maxdepth 1 -type l -name "*$name$suffix*" -delete

if [[ ! ($COMMITARENA_EMPTY_PROGRAM && $CARGO_PRIMARY_PACKAGE && $is_program) || $name == build_script_* ]]; then
    exec "$@" $lints
fi
# `cargo test` has no --keep-going. So that the other tests still run, a program that does not compile is replaced by
# an empty one. Cargo has reported its errors by then.
"$@" $lints && exit
arguments=()
for argument; do
    [[ $argument != *.rs ]] || argument=$COMMITARENA_EMPTY_PROGRAM
    arguments+=("$argument")
done
exec "${arguments[@]}" --cap-lints=allow
