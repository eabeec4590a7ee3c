"""ArUco marker tracking with an ordinary camera, for a rig without PLUS."""
