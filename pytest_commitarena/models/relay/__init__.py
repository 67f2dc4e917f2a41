"""Forward an outside agent's HTTP requests to its model, under the cap."""
