"""Generating tokens with a local network. Everything here deals in token ids, never in text."""
