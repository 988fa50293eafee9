#!/bin/sh
# Installs bubblewrap for the tests marked `sandbox`. They also need to be allowed to make cgroups.
set -eu
command -v bwrap >/dev/null || "$(dirname "$0")/../install.sh" bubblewrap
