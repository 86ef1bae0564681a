"""What `build` and `extend` are made of: the stages in order, and the folder that keeps them."""
