"""Many runs, one table: recipes × data sets × seeds or folds."""
