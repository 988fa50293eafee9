"""Kuscia: its `manifests`, the `messages` and `methods` of its API, and the `contract` that its apps rely on.

Where a manifest and a request say the same, one is read as the other: jobs, apps and services by
`methods.as_manifest`, and the rest by `manifests.as_requests`.
"""
