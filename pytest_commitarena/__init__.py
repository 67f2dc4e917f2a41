"""Find out which model fixes your repository's bugs, from your own git history."""
