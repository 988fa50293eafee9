"""Stores in the tests' PostgreSQL server."""

import secrets
from contextlib import closing
from urllib.parse import quote

from tests.cluster import until

LEADERS = """
    SELECT pid FROM pg_locks JOIN pg_namespace ON pg_namespace.oid = objid
    WHERE locktype = 'advisory' AND nspname = current_schema()
"""


def empty_store(server):
    schema = f"hub_{secrets.token_hex(6)}"
    server.run(f"CREATE SCHEMA {schema}")
    login = f"{server.credentials.user}:{quote(server.credentials.password, safe='')}@"
    return server.source.url.replace("//", f"//{login}") + f"?options=-csearch_path%3D{schema}"


def ask(url, sql):
    import psycopg

    with closing(psycopg.connect(url, autocommit=True)) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []


def await_no_leader(url):
    """The server frees a closed session's lock a moment after the client has gone."""
    until(lambda: not ask(url, LEADERS))
