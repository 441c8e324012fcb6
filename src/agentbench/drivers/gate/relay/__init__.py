"""The half of the gate that runs in the sandbox's network namespace. It decides nothing.

These modules are sent to the gate's image as source, so they use only each other and the standard
library of Python 3.8.
"""
