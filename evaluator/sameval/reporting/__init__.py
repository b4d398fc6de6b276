"""From scored runs to tables, figures and a page."""
