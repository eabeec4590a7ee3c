"""The panel of the CataractTutor module: one module for each tab, and the controls that the tabs share."""
