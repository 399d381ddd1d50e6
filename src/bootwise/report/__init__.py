"""What people read: the terminal, figures and pages. All of it is made from a summary and from figures as data."""
