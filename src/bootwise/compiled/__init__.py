"""What the compiled kernels are written with: jets for exact derivatives, structs for state, and a cache."""
