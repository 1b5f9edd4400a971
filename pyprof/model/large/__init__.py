"""Tables too long for memory. They are worked out a window of rows at a time, and kept in scratch files.

Such a table is an ordinary DataFrame whose columns are mapped from those files, so no other code tells it apart.
"""
