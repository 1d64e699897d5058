"""The stated limits. Input past one is refused with `limit-exceeded`."""

MB = 1024 * 1024

FILE_BYTES = 10 * MB
FLOW_NODES = 10_000
NESTING = 64
REQUEST_BYTES = 10 * MB
VALUE_BYTES = 32 * MB
LOOP_ITEMS = 100_000
SUBFLOW_DEPTH = 16
