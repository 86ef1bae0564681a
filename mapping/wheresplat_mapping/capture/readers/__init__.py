"""One reader for each format of poses. `capture.find.READERS` lists them."""
