#!/bin/sh
# Installs flytekit and hanse into an environment of their own, since flytekit holds back some of hanse's dependencies.
set -eu
cd "$(dirname "$0")/../.."

[ -x .cache/flyte/bin/pip ] || "${PYTHON:-python3}" -m venv .cache/flyte
.cache/flyte/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
    --constraint scripts/real/flyte.txt --editable '.[flyte]' flytekitplugins-kfpytorch
