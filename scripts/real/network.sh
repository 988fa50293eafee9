#!/usr/bin/env bash
# The tests marked `network` put hosts in network namespaces, with a real nginx and a real HTTP proxy among them.
set -euo pipefail
sh "$(dirname "$0")/../install.sh" iproute2 nftables nginx-light tinyproxy-bin
unshare --net true || { echo "the network tests need Linux, and root" >&2; exit 1; }
