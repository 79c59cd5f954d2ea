"""2D classes: the pipeline, `faintly.classify` over it, and the run of `faintly classify`."""
