"""What `import bootwise` gives: the functions, and the results that they return."""
