"""One trial of each kind: the library's stages, put in order."""
