"""JavaScript and TypeScript projects: what their manifests say, and their `node_modules`."""
