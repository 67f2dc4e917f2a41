#!/bin/bash
# Scores the agent's change. If the fault is the task's or the machine's, it writes no reward.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
if [ "$EUID" != 0 ]; then
    echo "The grader must run as root, as task.toml says." >&2
    exit 1
fi
here=$(cd "$(dirname "$0")" && pwd)
cd /
chmod go= "$here" || echo "The code under test can read the human fix in $here." >&2
/opt/commitarena/grader/venv/bin/python -I -X utf8 -m pytest_commitarena.export.container.grade "$here"
status=$?

# The code under test may have written a reward of its own.
mkdir -p /logs/verifier
cd /logs/verifier
rm -rf reward.txt reward.json commitarena.json change.diff
case $status in
    0) echo 1 > /logs/verifier/reward.txt ;;
    10) echo 0 > /logs/verifier/reward.txt ;;
    *) exit "$status" ;;
esac
cp /opt/commitarena/grader/commitarena.json /opt/commitarena/grader/change.diff .
