"""Gives a replica the variables and files that its task's contracts promise."""

from collections.abc import Callable
from importlib import import_module

from hanse.model.errors import invalid
from hanse.model.wiring import Setup, Wiring

# By name rather than imported, so that an agent loads only the dialects that its jobs use.
_CONTRACTS = {
    "kuscia": "kuscia.contract:set_up",
    "pod": "kubernetes.contracts:pod",
    "indexed": "kubernetes.contracts:indexed",
    "volcano-env": "volcano.contracts:env",
    "volcano-svc": "volcano.contracts:svc",
    "volcano-pytorch": "volcano.contracts:pytorch",
    "volcano-tensorflow": "volcano.contracts:tensorflow",
    "pytorch": "kubeflow.contracts:pytorch",
    "tensorflow": "kubeflow.contracts:tensorflow",
    "xgboost": "kubeflow.contracts:xgboost",
    "jax": "kubeflow.contracts:jax",
}


def set_up(wiring: Wiring) -> Setup:
    """Where two contracts set the same name, the later one wins. Raises HanseError."""
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    for contract in wiring.task.contracts:
        if contract.name not in _CONTRACTS:
            raise invalid(f'this version of hanse has no contract "{contract.name}"')
        module, _, name = _CONTRACTS[contract.name].partition(":")
        spell: Callable[[Wiring, dict[str, str]], Setup] = getattr(import_module(f"hanse.dialects.{module}"), name)
        setup = spell(wiring, contract.options)
        env |= setup.env
        files |= setup.files
    return Setup(env, files)
