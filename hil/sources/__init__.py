"""Where samples come from. Each source adds its actors to the graph, and gives their channels as a stream."""
