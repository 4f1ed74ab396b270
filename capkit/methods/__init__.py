"""Networks with their losses: one small module for each family of methods."""
