"""Subscribed lists of domains: reading them as people save them, and keeping them up to date."""
