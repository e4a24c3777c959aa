"""What a user asks for: the options, and a pattern that is made comparable with the stored samples."""
