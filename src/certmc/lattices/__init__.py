"""Geometry: sites, the terms that join them, and colourings."""
