"""Training the policy: ReMax (the paper's Algorithm 1) and supervised fine-tuning (Eq. 1)."""
