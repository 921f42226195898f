"""The scenario file's schema, and how it is read and checked."""
