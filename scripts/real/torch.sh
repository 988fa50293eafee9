#!/bin/sh
# Installs PyTorch into an environment of its own, which the tests map an image to.
set -eu

environment="$(dirname "$0")/../../.cache/torch"
[ -x "$environment/bin/pip" ] || "${PYTHON:-python3}" -m venv "$environment"
"$environment/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --constraint "$(dirname "$0")/torch.txt" torch==2.13.0 numpy
