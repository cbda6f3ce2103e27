"""When an example would not help, or would hurt. No check calls a model, and one that cannot tell passes."""
