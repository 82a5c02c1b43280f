"""Runs audits under Prefect. The public name is `run_audit`; the modules are private."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recourse_flows.launch import run_audit

__all__ = ["run_audit"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` is quick.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from recourse_flows import launch

    return getattr(launch, name)
