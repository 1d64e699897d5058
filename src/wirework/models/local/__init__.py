"""The embedded model.

It runs in a child process, because mistralrs holds the interpreter lock while it loads, writes to the terminal,
and can neither be interrupted in a load nor survive running out of memory.
"""
