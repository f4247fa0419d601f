#!/bin/sh
# Write an HTML briefing on the stories that arrived since the last one.
# Usage: newscat-briefing.sh [DIRECTORY [NAME [OPTIONS OF `newscat summary`...]]]
set -eu
directory=${1:-$HOME/newscat-briefings}
name=${2:-daily}
shift $(($# < 2 ? $# : 2))
mkdir -p "$directory"
exec newscat summary --since-last "$name" --output "$directory/$name-$(date -u +%Y%m%dT%H%M%SZ).html" "$@"
