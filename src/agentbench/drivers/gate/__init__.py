"""The network gate: a relay in the sandbox's network namespace, and the caller's side that dials.

The namespace has no way out. The kernel diverts its connections and DNS queries to the relay, which
passes them over its stdio to the caller's process.
"""
