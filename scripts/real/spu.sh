#!/bin/sh
# Installs the fast PSI engine for the tests marked `spu`, with the command that users run.
set -eu
cd "$(dirname "$0")/../.."
HANSE_ENGINES="$PWD/.cache/engines" "${PYTHON:-.venv/bin/python}" -m hanse engine install spu
