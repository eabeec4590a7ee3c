"""Training and evaluation of the error forecasters."""
