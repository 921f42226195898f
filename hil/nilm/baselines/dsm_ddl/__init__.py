"""The published method: super-states, KLE features and deep dictionaries with a separability measure."""

from hil.nilm.baselines.dsm_ddl.training import DsmDdl

__all__ = ["DsmDdl"]
