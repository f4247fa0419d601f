#!/usr/bin/env bash
# A Dask cluster for newscat. Whoever can reach a scheduler can run code on its workers,
# so every connection needs the key that `start` makes. docs/cluster.md has the details.
#
#   cluster.sh start [HOST[:PORT]] [WORKER FLAGS]   a scheduler, and a worker for each core here
#   cluster.sh join ADDRESS [WORKER FLAGS]          the workers of another machine
#   cluster.sh run COMMAND...                       a command that holds the key
set -euo pipefail

keys=${NEWSCAT_CLUSTER_KEYS:-${XDG_CONFIG_HOME:-$HOME/.config}/newscat/cluster}
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=true
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$keys/cluster.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/cluster.pem"
done
for role in SCHEDULER NANNY WORKER CLIENT; do
    export "DASK_DISTRIBUTED__${role}__PRELOAD=['newscat.parallel.tls_preload']"
done
# Dask's HTTP server asks for no key, so it stays on loopback and serves nothing.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
no_http=(--no-dashboard --dashboard-address 127.0.0.1:0)
workers=(dask worker --nworkers "$(getconf _NPROCESSORS_ONLN)" --nthreads 1 "${no_http[@]}")

job=${1:-}
if [[ $job =~ ^(join|run)$ && ! -f $keys/cluster.pem ]]; then
    echo "There is no key in $keys. Copy that directory from the machine that ran 'start'." >&2
    exit 1
fi
case $job in
start)
    shift
    place=127.0.0.1
    if [[ ${1:--} != -* ]]; then place=$1 && shift; fi
    [[ $place == *:* ]] || place=$place:8786
    if [[ ! -f $keys/cluster.pem ]]; then
        (umask 077 && mkdir -p "$keys" && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
            -nodes -days 36500 -subj /CN=newscat -keyout - >"$keys/new.pem" && mv "$keys"/{new,cluster}.pem)
    fi
    # The workers go first: one that has lost its scheduler ends slowly, and noisily.
    trap 'for number in 2 1; do kill %$number && wait %$number; done 2>/dev/null || true' EXIT
    # Ctrl-C reaches them all at once, so then the workers are not left to find that out.
    trap 'kill -KILL %2; exit 130' INT
    dask scheduler --protocol tls --host "${place%:*}" --port "${place##*:}" "${no_http[@]}" &
    "${workers[@]}" "tls://$place" --host "${place%:*}" "$@" &
    echo "Use it with: $0 run newscat train ... --scheduler tls://$place" >&2
    wait -n
    ;;
join) exec "${workers[@]}" "${@:2}" ;;
run) exec "${@:2}" ;;
*)
    sed -n '5,7s/^# *//p' "$0" >&2
    exit 2
    ;;
esac
