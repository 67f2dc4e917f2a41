# shellcheck shell=bash
# An empty cluster that trusts everyone on the sandbox's loopback, so any password will do.
# PGUSER, PGDATABASE and PGPORT from `test-env` are honoured.
set -e
if [ "$(id -u)" = 0 ]; then
    echo "PostgreSQL does not run as root. Use the docker or bubblewrap sandbox." >&2
    exit 1
fi
data="${TMPDIR:-/tmp}/postgresql"
initdb --no-sync --auth=trust --encoding=UTF8 --username=postgres "$data" >/dev/null
options="-F -k $data -c listen_addresses=localhost -c shared_buffers=32MB -c max_wal_size=64MB"
pg_ctl start --silent --wait --pgdata="$data" --log="$data/log" --options="$options" || { cat "$data/log"; exit 1; }
admin=(--host=localhost --username=postgres)
[ "$PGUSER" = postgres ] || PGDATABASE=postgres createuser "${admin[@]}" --superuser -- "$PGUSER"
database="${PGDATABASE:-$PGUSER}"
[ "$database" = postgres ] || createdb "${admin[@]}" --owner="$PGUSER" -- "$database"
