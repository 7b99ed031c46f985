"""Generated videos, on which a method can be tested without any data set."""
