"""The published times that the models of time are fitted to and scored on, read from the corpus."""
