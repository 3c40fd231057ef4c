"""Read a finished model and return findings. Nothing here shares code with the compiler."""
