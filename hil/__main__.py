"""Starts the `hil` command. It stands apart so that Ctrl-C is quiet even while the commands load."""

import atexit
import gc
import os
import sys

INTERRUPTED = 130


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects, and hardly any garbage
    # Taking them apart at the end is a fifth of a short run. Plug-ins have processes of their own.
    atexit.register(gc.freeze)
    # polars would keep a long table's freed text for a second, just when numpy needs as much again.
    # A value that is there already comes from a parent that imported polars, such as a notebook.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"
    try:
        from hil import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
