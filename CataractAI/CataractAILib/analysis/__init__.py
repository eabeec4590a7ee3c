"""Use cases on stored trials: analyzing, updating, rescoring and archiving them."""
