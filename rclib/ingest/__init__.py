"""From files to questions: formats, downloads, parsers, rebuilding from stories, and the demo."""
