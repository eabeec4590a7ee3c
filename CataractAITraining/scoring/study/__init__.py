"""The skill study of Hisey et al., run on a user's cohort."""
