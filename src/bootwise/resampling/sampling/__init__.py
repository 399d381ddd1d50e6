"""What is drawn: the design, the schemes that give each replicate its weights, and the jackknife's deletions."""
