"""This is the lowest layer. It loads the compiled code, runs its jobs on threads, and gives warnings."""
