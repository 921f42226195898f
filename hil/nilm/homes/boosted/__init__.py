"""The default for meter data: the super-state tracker, with boosted trees as its evidence."""

from hil.errors import InputError

try:
    import lightgbm  # noqa: F401
except OSError as error:
    raise InputError(
        "the method `boosted` needs LightGBM, which cannot load its OpenMP library. Install that with "
        "`brew install libomp` on macOS, `apt install libgomp1` on Debian or Ubuntu, or the Visual C++ "
        "Redistributable on Windows. The method `dsm-ddl` works without it"
    ) from error

from hil.nilm.homes.boosted.training import Boosted

__all__ = ["Boosted"]
