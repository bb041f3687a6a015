"""The networks, what they are fed, and the bundle that holds their weights."""
