#!/bin/sh
# Installs what the tests marked `container` need. They build their image here, and ask no registry.
set -eu
cd "$(dirname "$0")/../.."
scripts/install.sh podman runc busybox-static
