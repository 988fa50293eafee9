#!/bin/sh
# Fetches what the tests marked `package` need: Python 3.11 and 3.13 from conda-forge, and wheels to install offline.
# Root's tests run as the user nobody, so all of it lies where anyone can read it.
set -eu
cd "$(dirname "$0")/../.."
umask 022
command -v git >/dev/null || scripts/install.sh git
command -v micromamba >/dev/null || { echo "Install micromamba first." >&2; exit 1; }
tools=$("${PYTHON:-.venv/bin/python}" -m tests.package.tools)

for version in 3.11 3.13; do
    python="$tools/$version/bin/python"
    [ -x "$python" ] || micromamba create --quiet --yes --always-copy --no-pyc --prefix "$tools/$version" \
        --override-channels --channel conda-forge "python=$version" pip
    # The user nobody cannot keep what it compiles, so each of its processes would do so anew.
    "$python" -m compileall -qq -j 0 -x '/(test|idlelib|tkinter)/' "$tools/$version/lib/python$version" || true
    "$python" -m pip download --quiet --disable-pip-version-check --only-binary :all: --dest "$tools/wheels" \
        --constraint "$tools/$version.txt" --requirement "$tools/$version.in"
done
"$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-index \
    --find-links "$tools/wheels" hatchling
