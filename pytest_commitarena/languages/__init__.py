"""One folder for each language, with all that is known of it. Only the registry imports one."""
