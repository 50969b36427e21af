"""The wire formats of model APIs: writing a request and reading its reply."""
