"""Training the policy: its instructions, or its weights by ReMax (Algorithm 1) or fine-tuning (Eq. 1)."""
