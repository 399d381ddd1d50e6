"""Notes on how a table was read."""

WORDS = {
    "units_row": "{word} {line} of {source} was read as a row of units.",
    "hidden_rows": "{source} has {count:count hidden row} ({rows:list 8}). Hidden rows are read like any other. To "
    "leave them out, delete them or use --where.",
}
