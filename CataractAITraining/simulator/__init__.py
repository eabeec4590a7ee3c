"""A seeded simulator of the surgeon, the eye and the microscope."""
