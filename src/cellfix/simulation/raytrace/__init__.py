"""Ray tracing of a Sionna scene: a fast specular solver for fixed stations, and the stock solver."""
