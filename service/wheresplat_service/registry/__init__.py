"""The maps being served, and their files."""
