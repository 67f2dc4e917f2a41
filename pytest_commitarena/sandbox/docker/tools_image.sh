# Runs once on a base image, as root, to add what sandboxes need.
# Takes: PYTHON (a minor version), PACKAGES, COMPILER and DOWNLOAD (each empty or 1).
set -eu

have() { command -v "$1" >/dev/null 2>&1; }

install() {
    if have apt-get; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
        rm -rf /var/lib/apt/lists/*
    elif have apk; then
        apk add --no-cache "$@"
    elif have dnf; then
        dnf install -y "$@"
    else
        echo "The image has none of apt-get, apk and dnf, so it must come with: $*" >&2
        exit 1
    fi
}

find_python() {
    for name in "python$PYTHON" python3 python /opt/commitarena/host-python/bin/python3; do
        if have "$name" && "$name" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$PYTHON')"; then
            "$name" -c "import os, sys; print(os.path.realpath(sys.executable))"
            return
        fi
    done
    return 1
}

if [ -d /opt/commitarena/host-python/lib ] && [ -d /etc/ld.so.conf.d ]; then
    echo /opt/commitarena/host-python/lib > /etc/ld.so.conf.d/zz-commitarena.conf
    ldconfig
fi

wanted=$PACKAGES
have git || wanted="$wanted git"
have bash || wanted="$wanted bash"
if [ -n "$COMPILER" ] && ! have c++; then
    if have apt-get; then wanted="$wanted build-essential"; else wanted="$wanted gcc g++ make"; fi
fi

if ! python=$(find_python); then
    [ -n "$DOWNLOAD" ] || exit 42
    export UV_PYTHON_INSTALL_DIR=/opt/commitarena/pythons
    /opt/commitarena/bin/uv python install --no-bin --no-cache "$PYTHON" || exit 42
    python=$(/opt/commitarena/bin/uv python find --managed-python "$PYTHON")
fi
if [ -n "$COMPILER" ] && have apt-get && [ "$python" = "/usr/bin/python$PYTHON" ]; then
    wanted="$wanted python$PYTHON-dev"
fi

# shellcheck disable=SC2086
[ -z "$wanted" ] || install $wanted

# A folder in memory takes its mode from the one that it is mounted on.
mkdir -p /sandbox /tmp
chmod 1777 /sandbox /tmp
# A link would hide from Python where it is installed, so the real path is written down.
echo "$python" > /opt/commitarena/python
# Slim images ship no bytecode, and a read-only sandbox would compile the standard library at every start.
library=$("$python" -c "import os; print(os.path.dirname(os.__file__))")
"$python" -m compileall -qq -x '/(test|tests|lib2to3|idlelib|site-packages)/' "$library" || true
