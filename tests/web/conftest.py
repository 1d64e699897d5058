from support.web_server import site  # noqa: F401
