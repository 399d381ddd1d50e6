"""`gather`: runs and all that followed from them, as one page for a reviewer."""
