#!/bin/sh
# Unpacks what the tests marked `kubernetes` need into ~/.cache/kube-up: Kubernetes and etcd from conda-forge, and
# containerd from Debian. The tests start the cluster themselves, in a network namespace with no way out, as root.
set -eu
cd "$(dirname "$0")/../.."

scripts/install.sh iproute2 openssl
[ ! -x "${KUBE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kube-up}/bin/nft" ] || exit 0
command -v micromamba >/dev/null || { echo "Install micromamba first." >&2; exit 1; }
# The lock that scripts/install.sh takes, since this too updates apt's lists.
flock scripts/install.sh scripts/kube-up install
