"""Whether the photo bears a pose out."""
