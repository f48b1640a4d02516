"""The Common Expression Language, without protocol buffers, with exact numbers and a limit on work."""
