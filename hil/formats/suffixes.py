"""The endings by which the readers know a file's format."""

TEXT = (".csv", ".tsv", ".txt", ".dat", ".gz")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET, HDF5 = (".parquet", ".pq"), (".h5", ".hdf5", ".hdf")
JSON, YAML, HTML = (".json", ".jsonl"), (".yaml", ".yml"), (".html", ".htm")
MARKUP = (".xml", *HTML)
RECORDINGS = {
    **dict.fromkeys(TEXT + WORKBOOKS, "text"),
    **dict.fromkeys((".wav", ".flac"), "sound"),
    ".mat": "matlab",
    ".tdms": "tdms",
    ".lvm": "lvm",
    ".npz": "npz",
    **dict.fromkeys((".cfg", ".cff"), "comtrade"),
}
"""The module in `waveforms` for each. It has `open_channels`, and is imported only when it is needed."""
NOT_CSV = {*RECORDINGS, *PARQUET, *HDF5, *JSON, *YAML, *MARKUP} - {*TEXT}
