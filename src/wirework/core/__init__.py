"""Documents, types, messages, expressions and problems."""
