#!/usr/bin/env bash
# The tests marked `disk` fill a small tmpfs inside a mount namespace of their own.
set -euo pipefail
unshare --map-root-user --mount true || { echo "the disk tests need Linux's unshare and user namespaces" >&2; exit 1; }
