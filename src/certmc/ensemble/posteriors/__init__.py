"""What only an ensemble of a posterior reports."""
