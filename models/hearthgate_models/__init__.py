"""The picture classifier."""
