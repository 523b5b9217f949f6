"""A web agent in a real headless browser, on local pages that it cannot leave."""
