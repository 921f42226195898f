"""The actors at the end of the graph. Only they see both the pipeline's output and the truth."""
