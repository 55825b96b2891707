"""Getting an image into a board, with its store kept."""
