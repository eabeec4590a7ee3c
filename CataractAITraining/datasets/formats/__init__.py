"""One reader per annotation format. Each returns the class names as the file spells them."""
