description: Reads a note.
