"""The connection to Redis: retries, errors, pub/sub and checks of the server."""
