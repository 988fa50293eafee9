#!/bin/sh
# Installs PostgreSQL from Debian. The tests start a server of their own, on loopback.
set -eu
cd "$(dirname "$0")/../.."

# Debian has no PostgreSQL package without the system service. The tests do not use that service.
ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || scripts/install.sh postgresql
