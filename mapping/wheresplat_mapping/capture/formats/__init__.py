"""Other tools' files of points and Gaussians, and the text and JSON beneath them."""
