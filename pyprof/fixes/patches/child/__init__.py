"""The patches themselves, which run inside the script's process. Each module is named after its patch."""
