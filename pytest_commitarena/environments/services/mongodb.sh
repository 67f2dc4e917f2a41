# shellcheck shell=bash
# An empty server that asks for no password. Takes: port.
set -e
data="${TMPDIR:-/tmp}/mongodb-$port"
mkdir "$data"
mongod --fork --dbpath "$data" --logpath "$data.log" --bind_ip 127.0.0.1 --port "$port" --nounixsocket \
    --wiredTigerCacheSizeGB 0.25 --wiredTigerEngineConfigString "log=(file_max=10MB)" || { tail "$data.log"; exit 1; }
