"""From a data set to a bundle, its scores and its report."""
