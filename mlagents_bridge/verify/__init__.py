"""What `adapt` verifies before it writes: that its result keeps every rule, and acts like the source.

Nothing here shares code with the compiler, because a check that shares code shares its mistakes.
"""
