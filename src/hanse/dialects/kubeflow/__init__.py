"""Kubeflow: PyTorchJob, TFJob, XGBoostJob and JAXJob."""
