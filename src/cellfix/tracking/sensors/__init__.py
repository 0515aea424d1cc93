"""Each kind of measurement, as a likelihood over the particles."""
