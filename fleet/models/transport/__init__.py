"""Sending a request to a model server: HTTP, streaming, timeouts and retries."""
