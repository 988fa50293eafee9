"""Where Kuscia's manifests belong in a Kubernetes API."""

GROUP = "kuscia.secretflow"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
NAMESPACE = "cross-domain"  # of every job and service
