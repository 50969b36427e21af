"""Fleet beside its peers: the same job, against the same server, measured from outside."""
