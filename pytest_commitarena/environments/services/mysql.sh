# shellcheck shell=bash
# An empty server with one more account, which may do anything. Takes: port, and statements, the SQL that makes it.
set -e
data="${TMPDIR:-/tmp}/mysql"
small=(--no-defaults --datadir="$data" --innodb-log-file-size=8M --innodb-doublewrite=0 --performance-schema=0)
small+=(--innodb-buffer-pool-size=64M --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 --skip-log-bin)
if mysqld --version | grep -q MariaDB; then
    mysql_install_db "${small[@]}" --auth-root-authentication-method=normal >/dev/null
else
    mysqld "${small[@]}" --initialize-insecure 2>"$data.log" || { cat "$data.log"; exit 1; }
fi
mysqld "${small[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$MYSQL_UNIX_PORT" --loose-mysqlx=0 \
    --secure-file-priv= --pid-file="$data/pid" >"$data.log" 2>&1 &
until mysql --no-defaults --user=root --execute="DO 0" 2>/dev/null; do
    kill -0 $! 2>/dev/null || { cat "$data.log"; exit 1; }
    sleep 0.1
done
mysql --no-defaults --user=root --execute="$statements"
