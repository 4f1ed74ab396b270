"""What the lessons need besides the library: finding, running and checking them."""
