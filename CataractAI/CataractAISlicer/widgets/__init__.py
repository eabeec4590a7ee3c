"""The modules' panels: thin Qt widgets over the logic classes."""
