"""A query's stages: match, solve, refine, verify."""
