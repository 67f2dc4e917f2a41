"""What each `commitarena` command does, and how it speaks."""
