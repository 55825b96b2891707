"""What a board says about itself, and whether all that Earmark needs is there."""
