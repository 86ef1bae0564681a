"""Photos, text lists, safe writing and listening."""
