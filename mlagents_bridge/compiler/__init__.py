"""Source graph and complete spec in, core forms out."""
