"""The gates for posteriors, which run on stand-ins."""
