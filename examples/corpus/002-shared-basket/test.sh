#!/usr/bin/env bash
set -e
PYTHONPATH=repo_snapshot python check_baskets.py
