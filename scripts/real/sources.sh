#!/bin/sh
# Installs what the tests marked `sources` need: the drivers, PostgreSQL and MariaDB from Debian, and SeaweedFS
# (an S3 server) from conda-forge. The tests start the servers themselves, on loopback.
set -eu
cd "$(dirname "$0")/../.."
PYTHON=${PYTHON:-.venv/bin/python}

"$PYTHON" -c 'import boto3, psycopg, pymysql' 2>/dev/null || "$PYTHON" -m pip install --quiet --constraint constraints.txt -e '.[s3,postgresql,mysql]'

sh scripts/real/postgres.sh
# The core packages hold the programs, and set up no service.
command -v mariadb-install-db >/dev/null || scripts/install.sh mariadb-server-core mariadb-client-core

if [ ! -x .cache/seaweedfs/bin/weed ] && ! command -v weed >/dev/null; then
    command -v micromamba >/dev/null || { echo "Install micromamba, or put SeaweedFS's weed on PATH." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$PWD/.cache/seaweedfs" --channel conda-forge seaweedfs=4.18
fi
