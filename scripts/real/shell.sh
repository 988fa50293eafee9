#!/bin/sh
# Installs the shells whose completion is tested, besides bash.
set -eu
cd "$(dirname "$0")/../.."

scripts/install.sh zsh fish
