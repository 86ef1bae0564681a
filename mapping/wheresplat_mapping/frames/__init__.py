"""Coordinate frames: levelling, GPS and alignment to what the user measured."""
