"""Keys, and mutual TLS inside WebSockets."""
