"""Built-in apps. They run as replicas, like any other app."""
