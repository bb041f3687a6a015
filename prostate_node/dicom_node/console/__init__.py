"""The web console: pages for people, and an API that they and machines share."""
