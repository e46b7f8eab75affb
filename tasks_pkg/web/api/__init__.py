"""The routes under /api/v1. Each parses a request, calls a service, and returns its view."""
