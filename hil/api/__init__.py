"""The functions that `import hil` gives. Each chooses a source, a pipeline and sinks."""
