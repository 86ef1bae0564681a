"""Making a map of a splat that the user trained, without changing how it looks."""
