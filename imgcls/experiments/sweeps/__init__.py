"""Many runs from one config: their variations, their folder, and the choice among them."""
