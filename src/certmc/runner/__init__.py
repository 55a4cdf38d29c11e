"""From a run file to an ensemble."""
