"""What a network computes at every step of a recording, on the PC, at thousands of times real time."""
