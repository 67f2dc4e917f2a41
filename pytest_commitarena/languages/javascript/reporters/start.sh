# Sourced before a project's command, so that each Node.js that it starts loads preload.cjs.
# A script may drop any variable, so that goes by a `node` on the PATH, and the events by a link.
reporters=${BASH_SOURCE%/*}
ln -sf "$COMMITARENA_EVENTS" "$reporters/events"
unset COMMITARENA_EVENTS
mkdir -p "$reporters/bin"
printf '#!/bin/sh\nexec "%s" --require="%s/preload.cjs" "$@"\n' "$(command -v node)" "$reporters" > "$reporters/bin/node"
chmod +x "$reporters/bin/node"
PATH=$reporters/bin:$PATH
