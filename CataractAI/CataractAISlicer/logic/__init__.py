"""The operations behind the panels. They also work from the console, and with no main window."""
