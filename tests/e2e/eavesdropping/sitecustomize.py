"""On a hub's PYTHONPATH, records all that it receives: plain HTTP, and TLS once decrypted."""

import os
import sys

if "hanse.hub" in sys.orig_argv:
    import ssl

    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

    def record(source, data):
        with open(f"{os.environ['RECORDINGS']}/hub-{id(source)}", "ab") as file:  # noqa: PTH123
            file.write(data)
        return data

    decrypt, take = ssl.SSLObject.read, HttpToolsProtocol.data_received
    ssl.SSLObject.read = lambda self, *arguments: record(self, decrypt(self, *arguments))
    HttpToolsProtocol.data_received = lambda self, data: take(self, record(self, data))
