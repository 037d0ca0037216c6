"""One reader for the tables and arrays that users bring."""
