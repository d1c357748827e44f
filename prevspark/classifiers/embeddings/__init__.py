"""Classifiers that read an embedding: the user's own column, or one that an encoder makes."""
