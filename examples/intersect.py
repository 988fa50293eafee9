"""Two domains find the customers that they share. Each learns only its own matching rows."""

import hanse

with hanse.Client("alice") as alice, hanse.Client("bob") as bob:
    alice.add_table("members", {"email": ["ann@x.org", "ben@x.org", "cy@x.org"], "age": [34, 51, 27]}, replace=True)
    bob.add_table("buyers", {"mail": ["BEN@x.org", "cy@x.org", "dee@x.org"], "spent": [120, 35, 80]}, replace=True)

    keys = {"alice/members": "email", "bob/buyers": "mail"}
    print("alice:", alice.psi(keys, "shared", fold_case=True, types={"age": "int64"}).to_pylist())
    print("bob:", bob.table("shared", types={"spent": "int64"}).to_pylist())
