"""Every language without a folder of its own. The user names a command that writes JUnit XML."""
