"""The papers' baselines and ablations, pretrained encoders, and the recipes that name them."""
