"""Read and write tasks on disk. Only this package knows the stored forms and their older versions."""
