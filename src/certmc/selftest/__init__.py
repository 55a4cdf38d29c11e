"""Exact references and injected defects, which show that this installation and its gates work."""
