"""The words for the notes that any package may give."""

WORDS = {"verbatim": "{text}"}
