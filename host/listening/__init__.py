"""Where sound comes from, and listening to it for as long as it lasts."""
