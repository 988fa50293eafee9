"""The cryptography that both apps stand on: the built-in intersection, and spu."""
