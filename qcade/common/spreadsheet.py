"""Users' text in a CSV file."""


def escape_formula(text: str) -> str:
    """Prefix `'` to text that a spreadsheet would evaluate as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
