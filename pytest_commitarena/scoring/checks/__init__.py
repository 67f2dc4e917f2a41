"""Further checks of a change that has passed. They add findings to its result, and never change its verdict."""
