"""Small helpers that every layer uses: checks of input, safe text and fingerprints."""
