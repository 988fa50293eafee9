"""The messages of KusciaAPI and DataMesh. A field's place in its class is its number on the wire."""
