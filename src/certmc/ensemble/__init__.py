"""Identity, storage and verification of what was sampled."""
