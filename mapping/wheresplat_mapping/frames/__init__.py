"""Giving a map its frame: levelling, GPS and alignment to what the user measured."""
