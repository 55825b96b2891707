"""One record for each core, chip and board."""
