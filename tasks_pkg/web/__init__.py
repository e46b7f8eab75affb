"""The HTTP server: a typed API over the services, and the dashboard that uses it."""
