"""`earmark serve`: the service that is left running, its history and its web page."""
