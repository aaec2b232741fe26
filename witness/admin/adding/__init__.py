"""Adding a peer, an alert channel or a publisher to the configuration, once it has been seen to work."""
