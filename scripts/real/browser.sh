#!/bin/sh
# Installs Debian's Chromium, and Playwright to drive it.
set -eu
cd "$(dirname "$0")/../.."

command -v chromium >/dev/null || scripts/install.sh chromium fonts-dejavu-core
"${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt \
    playwright==1.66.1 greenlet==3.5.6
