#!/usr/bin/env bash
set -e
folder=$(mktemp -d)
printf 'a\nb\n' > "$folder/my notes.txt"
printf 'c\n' > "$folder/other.txt"
total=$(sh repo_snapshot/count-lines.sh "$folder/my notes.txt" "$folder/other.txt")
echo "expected 3, got $total"
[ "$total" = 3 ]
