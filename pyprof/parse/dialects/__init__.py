"""Decodes the texts of ranges. A *dialect* is one tool's way to write them: ours, torch's or PyProf's."""
