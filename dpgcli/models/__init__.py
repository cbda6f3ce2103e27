"""Models, local and remote, behind one protocol."""
