"""The contents of the lab's apt repositories."""
