"""Graded photographs: where they are, how they are read, and how they are split."""
