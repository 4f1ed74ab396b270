"""A trained model at work: whom to refer, where it looked, and when not to trust it."""
