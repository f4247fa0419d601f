#!/bin/sh
# Write the stories that changed since the last run to a new JSON Lines file. File names sort in order.
# Usage: newscat-export.sh [DIRECTORY]
set -eu
directory=${1:-$HOME/newscat-exports}
mkdir -p "$directory"
partial=$directory/.partial-$$
cursor=0
if [ -s "$directory/.cursor" ]; then cursor=$(cat "$directory/.cursor"); fi
trap 'rm -f "$partial"' EXIT
newscat export --after "$cursor" > "$partial"
[ -s "$partial" ] || exit 0
cursor=$(tail -n 1 "$partial" | cut -d '"' -f 4)
# The cursor moves last, so an interrupted run repeats changes and loses none.
mv "$partial" "$directory/$(printf 'changes-%012d.jsonl' "${cursor#*-}")"
echo "$cursor" > "$partial"
mv "$partial" "$directory/.cursor"
