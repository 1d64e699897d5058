"""The commands, a file each. They import the runtime inside their function, so that start-up stays quick."""
