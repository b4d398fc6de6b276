"""One file for each command, which joins the other folders. The CLI only calls these."""
