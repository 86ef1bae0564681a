"""The map, its file and its search index. `info` reads a map without importing torch."""
