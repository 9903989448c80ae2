"""Small programs that make TensorFlow write dumps, each with the facts a reader should find.

`archive` needs no TensorFlow; the other modules do.
"""
