"""Telling people how a run ended or what it waits for, through Apprise."""
