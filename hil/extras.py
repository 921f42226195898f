"""The message for an optional dependency that is not installed."""

import re
from importlib import metadata


def missing_extra(feature: str, extra: str) -> str:
    """Return a message that `feature` needs `extra`, with the command that installs the extra's libraries."""
    return f"{feature} needs the extra `{extra}`: {_remedy(extra)}"


def _remedy(extra: str) -> str:
    # The command never names this project: it is not on PyPI, where anybody could take the name.
    try:
        package = metadata.distribution("nilm-hil")
    except metadata.PackageNotFoundError:
        return f'in the clone, run pip install ".[{extra}]"'
    pattern = re.compile(rf"(.+?) *; *extra == ['\"]{re.escape(extra)}['\"]")
    libraries = [f'"{found[1]}"' for line in package.requires or () if (found := pattern.fullmatch(line))]
    # An environment made by uv has no pip.
    pip = "uv pip" if (package.read_text("INSTALLER") or "").strip() == "uv" else "pip"
    return f"in hil's environment, run {pip} install {' '.join(libraries)}"
