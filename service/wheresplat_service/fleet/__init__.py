"""The service on Ray Serve.

The `serve` process stays the front: it checks keys and limits, follows the folder and counts. Only
the worker's jobs go to the replicas. Ray's own HTTP proxy is not used, since it takes in bodies
before a key is checked, logs URLs, and needs the client to name the map in a header.
"""
