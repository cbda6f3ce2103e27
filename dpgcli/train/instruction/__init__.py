"""Learning the policy's instructions from a judge's reasons, with GEPA (Agrawal et al., 2025)."""
