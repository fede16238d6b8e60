"""Many runs from one config: their variations, their design and their trials."""
