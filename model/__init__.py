"""What needs no build, board or terminal: audio, the front end, bundles, training and the compiler."""
