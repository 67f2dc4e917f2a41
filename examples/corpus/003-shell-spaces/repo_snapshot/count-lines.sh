#!/bin/sh
total=0
for file in $@; do
    total=$((total + $(wc -l < "$file")))
done
echo "$total"
