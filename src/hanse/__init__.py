"""Batch jobs across organisations. The names in `__all__` are the SDK; every module is private."""

__version__ = "0.1.0"
__all__ = [
    "Applied",
    "AsyncClient",
    "AsyncJob",
    "Client",
    "Event",
    "HanseError",
    "HanseWarning",
    "Job",
    "JobFailed",
    "JobView",
    "Phase",
    "Problem",
    "Reason",
    "Step",
    "TableView",
    "WaitTimeout",
    "Why",
]

TYPE_CHECKING = False  # every process imports this file, and some need nothing of `typing`
if TYPE_CHECKING:
    from hanse.sdk import (
        Applied,
        AsyncClient,
        AsyncJob,
        Client,
        Event,
        HanseError,
        HanseWarning,
        Job,
        JobFailed,
        JobView,
        Phase,
        Problem,
        Reason,
        Step,
        TableView,
        WaitTimeout,
        Why,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'hanse' has no attribute {name!r}")
        from hanse import sdk

        return getattr(sdk, name)

    def __dir__():
        return [*__all__, "__version__"]
