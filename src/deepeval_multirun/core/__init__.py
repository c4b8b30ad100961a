"""Small helpers that every layer uses: input checks, ids, fingerprints, secrets and safe text."""
