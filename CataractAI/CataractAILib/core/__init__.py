"""Utilities that do not depend on the domain: files, locks, tables, jobs and constants."""
