"""Internal. What is going on, read from the store: for `status`, the routes and the page."""
