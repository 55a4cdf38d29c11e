"""The gates of continuous fields."""
