#!/bin/sh
# Installs the programs that the manual's commands use, for the tests marked `long`.
set -eu
cd "$(dirname "$0")/../.."

for program in curl jq; do
    command -v "$program" >/dev/null || scripts/install.sh "$program"
done
