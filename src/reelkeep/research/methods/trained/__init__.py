"""The methods that train their backbone."""
