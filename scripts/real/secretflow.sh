#!/bin/sh
# Installs bubblewrap, and two releases of SecretFlow with the command that users run, for the tests marked `secretflow`.
set -eu
cd "$(dirname "$0")/../.."
sh scripts/real/sandbox.sh
unset PYTHONDONTWRITEBYTECODE
export HANSE_ENGINES="$PWD/.cache/secretflow"
hanse="${PYTHON:-.venv/bin/python} -m hanse"

install() {
    image="secretflow/secretflow-lite-anolis8:$1"
    $hanse image list | grep -qF "$image " || $hanse image create "$image" --python 3.10 --no-compile \
        --constraint "scripts/real/secretflow-$1.txt" "secretflow-lite==$1"
    # Compiles only the modules that it uses. A sandbox cannot keep what it compiles.
    "$($hanse image list | grep -F "$image " | awk '{print $NF}')/bin/python" -c 'import secretflow.kuscia.entry'
}
install 1.11.0b1 &
first=$!
install 1.13.0b0
wait "$first"
