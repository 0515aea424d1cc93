"""Channel state: data sets, networks, training and locating."""
