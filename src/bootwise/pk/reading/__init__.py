"""Readers. Each turns a user's model into the one form of `pk.model`."""
