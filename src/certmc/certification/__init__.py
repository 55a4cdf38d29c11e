"""Gates, transition matrices and injected defects."""
