"""Records for people: in a terminal, in Markdown and as a page."""
