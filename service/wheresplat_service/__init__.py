"""The HTTP service. `server.run(Settings(...))` starts it."""
