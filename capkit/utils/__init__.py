"""What all of the support shares: its messages, and its places on disk."""
