#!/usr/bin/env bash
set -e
cd repo_snapshot
python -m pytest -q
