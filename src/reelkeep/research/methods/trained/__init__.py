"""The methods that train their own copy of a ResNet."""
