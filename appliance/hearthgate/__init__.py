"""Hearthgate: a picture and name filter for the home network. See docs/architecture.md."""
