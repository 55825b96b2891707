"""Taught sounds, their files and corrections."""
