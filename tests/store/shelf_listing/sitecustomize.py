"""Makes a server note what it reads from each shelf that it opens, in the folder $SHELF_LISTS."""

import contextlib
import os
import sys

if "SHELF_LISTS" in os.environ and {"hub", "site"} & set(sys.orig_argv[2:3]):
    import msgspec

    from hanse.store.shelf import Shelf

    build = Shelf.__init__

    def noting(self, database, name, *arguments, **options):
        build(self, database, name, *arguments, **options)
        with contextlib.suppress(FileExistsError), open(f"{os.environ['SHELF_LISTS']}/{name}", "xb") as file:  # noqa: PTH123
            file.write(msgspec.json.encode(dict(self.items())))

    Shelf.__init__ = noting
