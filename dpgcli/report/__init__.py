"""From verdicts and ratings to figures, and from those to text, Markdown and a web page."""
