"""The host's side of the plugin protocol: plugins on the PATH, at a URL, or in a container."""
