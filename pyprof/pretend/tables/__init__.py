"""From what a script did on the pretend GPU to the linked tables that a trace gives."""
