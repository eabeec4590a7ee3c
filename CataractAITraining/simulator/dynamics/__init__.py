"""The dynamics of a simulated operation. Points in the eye's plane are complex numbers: x + iy, in millimeters."""
