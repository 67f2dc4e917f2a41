# shellcheck shell=bash
# Takes: port.
set -e
log="${TMPDIR:-/tmp}/redis-$port.log"
redis-server --daemonize yes --bind 127.0.0.1 --port "$port" --save "" --dir "${TMPDIR:-/tmp}" --logfile "$log"
for _ in $(seq 200); do
    if redis-cli -p "$port" ping >/dev/null 2>&1; then exit 0; fi
    sleep 0.05
done
cat "$log"
exit 1
