"""Exporting runs as OpenTelemetry traces, which are derived from their journals."""
