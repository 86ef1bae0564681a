"""The FastAPI application: its routes, forms and middleware."""
