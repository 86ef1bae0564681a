"""The `wheresplat` command."""
