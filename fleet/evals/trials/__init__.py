"""A trial is one run of one eval case. This package runs, scores, records and replays trials."""
